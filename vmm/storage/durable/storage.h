#pragma once

// What it takes for files to survive a power cut.

#include <filesystem>
#include <map>
#include <optional>

#include "base/checksum.h"
#include "base/fd.h"
#include "base/mapping.h"
#include "world/file.h"

namespace twinvm::durable {

using Path = std::filesystem::path;

/// An empty file that only its owner can read.
Fd create_private(const Path& path);

/// Makes a folder and those above it, unless it is there. A new one is its owner's alone.
void make_private_folder(const Path& path);

/// Differs from one boot of a host to the next, and between hosts.
Checksum this_boot();

void sync_file(const Fd& file, const Path& name);
void sync_folder(const Path& path);

/// The number that a file's name starts with, or 0.
std::uint64_t number_of(const Path& file);

/// The files of a folder that are named by a number and this extension.
std::map<std::uint64_t, Path> numbered_files(const Path& folder, std::string_view extension);
Path numbered_file(const Path& folder, std::uint64_t number, std::string_view extension);

/// Copies a file from `offset` on, to the start of `to`.
void copy_contents(const Path& from, std::uint64_t offset, const Fd& to, const Path& name);

/// Writes a new file past the host's cache, where the file system can. That takes a fraction of the
/// processor time, and leaves the cache to the guest's files.
class DirectWriter {
 public:
  DirectWriter(const Fd& file, Path name);

  void write(ByteView bytes);
  void finish();

 private:
  void flush();

  const Fd& file_;
  Path name_;
  Mapping buffer_ = Mapping::anonymous(2 * kMiB);
  std::size_t used_ = 0;
};

/// The guest's files and folders whose changes may not have reached the disk.
class Unsynced {
 public:
  void add(int fd, world::Identity identity);
  void forget(world::Identity identity) { files_.erase(identity); }
  void merge(Unsynced other);

  /// Syncs and forgets them all. Throws an Error if some data is lost.
  void sync();

 private:
  std::map<world::Identity, Fd> files_;
  std::map<dev_t, Fd> file_systems_;  ///< Of those files that there was no room for.
};

}  // namespace twinvm::durable
