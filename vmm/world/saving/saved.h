#pragma once

// The World's state as a value.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/checksum.h"
#include "base/format/raw.h"
#include "world/clocks.h"
#include "world/disk/format.h"
#include "world/listing.h"
#include "world/pipes.h"
#include "world/saving/attachments.h"
#include "world/saving/stamp.h"
#include "world/sockets/saved_socket.h"
#include "world/stream.h"

namespace twinvm::world {

struct SavedLock {
  bool of_process = false;
  bool exclusive = false;
  std::int64_t start = 0;
  std::int64_t end = 0;

  void serialize(auto& archive) { archive(of_process, exclusive, start, end); }
};

/// What a file that has no name is made again with, apart from its contents and mode.
struct SavedInode {
  Duration accessed{};
  Duration modified{};
  uid_t user = 0;
  gid_t group = 0;
  std::map<std::string, Bytes> attributes;

  void serialize(auto& archive) { archive(accessed, modified, user, group, attributes); }
};

struct SavedMirror {
  std::string path;  ///< Empty if only one of the two files is left, which is then the disk's.
  std::optional<Stamp> stamp;

  void serialize(auto& archive) { archive(path, stamp); }
};

struct SavedChannel {
  enum class Kind : std::uint8_t {
    named,     ///< Is opened again by its path.
    nameless,  ///< Is made again from its contents.
    output,    ///< A file that was inherited for writing.
    stream,    ///< Is whatever TwinVM is started with as `descriptor`.
    device,
    overlaid,
    lost,  ///< Cannot be had again.
  };

  Kind kind = Kind::named;
  std::string path;
  mode_t mode = 0;
  int flags = 0;
  std::int64_t offset = 0;
  Identity identity;  ///< As the guest knows it.
  std::optional<Stamp> stamp;
  Checksum ends = 0;  ///< Of an output's first and last bytes.
  std::optional<Attachments::Id> contents;
  std::size_t node = 0;

  int descriptor = -1;
  bool inherited = false;      ///< It is that descriptor, and was not opened anew.
  Handle twin = Handle::none;  ///< An earlier one whose offset it shares.
  bool terminal = false;
  bool continued = false;
  std::uint64_t sent = 0;
  Stream::Progress input;
  int file_lock = 0;
  std::vector<SavedLock> range_locks;

  std::optional<PipeState> pipe;  ///< If it can be read from.
  /// If the pipe is hung up, its writer was not killed by the signal that caused this save.
  bool writer_finished = false;
  std::optional<SavedInode> inode;
  std::optional<SavedMirror> mirror;
  std::optional<Checksum> unlisted;  ///< Of the names that a directory has yet to give.
  std::vector<Listed> listing;       ///< An overlay's directory, as it was when reading began.
  Bytes modes;                       ///< A terminal's, if the guest may have set them.
  int failure = 0;                   ///< Why output was lost, which the guest has not heard.

  DiskFormat format = DiskFormat::raw;

  void serialize(auto& archive) {
    archive(kind, path, mode, flags, offset, identity, stamp, ends, contents, node, descriptor,
            inherited, twin, terminal, continued, sent, input, file_lock, range_locks);
    since(2, archive, pipe, writer_finished, inode, mirror, unlisted, listing, modes, failure,
          format);
  }
};

struct SavedContents {
  std::uint64_t size = 0;
  std::uint64_t original_size = 0;
  std::vector<std::uint64_t> blocks;
  Attachments::Id id = 0;

  void serialize(auto& archive) { archive(size, original_size, blocks, id); }
};

/// A Node of an overlay. Nodes name each other by their index.
struct SavedNode {
  struct stat status {};
  std::string origin;
  std::optional<Stamp> stamp;  ///< Of the original, if some of it shows through.
  bool changed = false;
  std::optional<std::size_t> parent;
  std::string name;
  std::optional<SavedContents> contents;
  std::map<std::string, std::optional<std::size_t>> entries;
  std::string link_target;
  std::optional<std::map<std::string, Bytes>> attributes;

  void serialize(auto& archive) {
    archive(raw(status), origin, stamp, changed, parent, name, contents, entries, link_target,
            attributes);
  }
};

/// Output that a slow reader had yet to take. Its handle may be closed.
struct Unsent {
  Handle handle = Handle::none;
  int descriptor = -1;
  Bytes bytes;

  void serialize(auto& archive) { archive(handle, descriptor, bytes); }
};

struct SavedWorld {
  Clocks::Readings clocks{};
  bool overlay = false;
  std::vector<SavedNode> nodes;
  SavedChannel working_directory;
  std::map<Handle, SavedChannel> channels;
  Handle last = Handle::none;
  std::vector<Unsent> unsent;
  std::map<std::string, UsedFile> used;
  std::map<Handle, SavedSocket> sockets;

  void serialize(auto& archive) {
    archive(clocks, overlay, nodes, working_directory, channels, last, unsent);
    since(2, archive, used, sockets);
  }
};

/// Among accepted paths, this stands for the pipes that the guest inherited.
constexpr const char* kInheritedPipes = "-";

/// Whether a path, or a folder above it, is among these.
bool is_accepted(const std::set<std::string>& accepted, const std::filesystem::path& path);

/// What goes with a SavedWorld when it is brought back.
struct Resumption {
  Attachments::Blocks blocks;
  std::set<std::string> accepted;  ///< Files that may have been changed, or their folders.
  bool ran_on = true;              ///< The guest may have run on after it was saved.
  bool booted = false;
  bool for_standby = false;  ///< The guest still runs on another host, and has its locks there.

  bool accepts(const std::string& path) const { return is_accepted(accepted, path); }
};

/// What an unconfirmed request has done to a handle, which a saved World must not show.
struct Trace {
  Handle handle = Handle::none;
  bool opened = false;
  std::optional<std::int64_t> offset;  ///< Before it.
  std::shared_ptr<const Kept> taken;
};

/// Throws the Error that refuses a changed file.
[[noreturn]] void refuse_changed(const std::string& path);

/// Refuses a file that is missing, or that has another stamp and is not accepted.
void verify_stamp(const std::string& path, const Stamp& stamp, const Resumption& resumption);

/// A checksum of the names that a directory would give from an offset on, in whichever order.
Checksum checksum_of_unlisted(File& directory, std::int64_t offset);

/// A checksum of both ends of the first `size` bytes of a file.
Checksum checksum_of_ends(int reader, std::uint64_t size, std::string_view what);

}  // namespace twinvm::world
