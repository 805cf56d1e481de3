// HostWorld::save.

#include <fcntl.h>
#include <termios.h>

#include <sstream>

#include "base/error.h"
#include "base/reversed.h"
#include "world/descriptors.h"
#include "world/disk/qcow2_file.h"
#include "world/host_world.h"
#include "world/overlay/overlay.h"
#include "world/overlay/overlay_file.h"
#include "world/saving/missing.h"
#include "world/saving/nodes.h"

namespace twinvm::world {
namespace {

/// An output of up to this size is saved too, because `twinvm resume DIR >FILE` empties it.
constexpr std::int64_t kLargestCopiedOutput = 32 * kMiB;

constexpr int kLastingFlags = O_ACCMODE | O_APPEND | O_PATH | O_SYNC | O_NOATIME | O_DIRECT;

/// As after `2>&1`. A flag that means nothing to a file shows whether two descriptors share it.
bool share_description(int one, int other) {
  const int flags = ::fcntl(one, F_GETFL);
  if (::fcntl(other, F_GETFL) != flags) return false;
  ::fcntl(one, F_SETFL, flags ^ O_NONBLOCK);
  const bool shared = ::fcntl(other, F_GETFL) != flags;
  ::fcntl(one, F_SETFL, flags);
  return shared;
}

SavedInode describe_inode(File& file) {
  const struct stat status = current_status(file);
  SavedInode inode{to_duration(status.st_atim), to_duration(status.st_mtim), status.st_uid,
                   status.st_gid};
  std::istringstream names{std::string{text_of(file.perform({.op = Op::list_attributes}).data)}};
  for (std::string name; std::getline(names, name, '\0');) {
    // The others are the host's to give.
    if (!name.starts_with("user.")) continue;
    inode.attributes[name] = file.perform({.op = Op::get_attribute, .name = name}).data;
  }
  return inode;
}

void describe_stream(const Channel& channel, SavedChannel& saved) {
  const int fd = channel.file->descriptor();
  saved.input = channel.stream.value().progress();
  saved.failure = channel.told ? 0 : channel.failure;
  if (termios modes{}; saved.terminal && channel.controlled && ::tcgetattr(fd, &modes) == 0) {
    saved.modes = copy_of(bytes_of(modes));
  }
  const int flags = flags_on_host(*channel.file);
  if (!S_ISFIFO(saved.mode) || (flags & O_PATH) != 0 || (flags & O_ACCMODE) == O_WRONLY) return;
  saved.pipe = peek_pipe(fd);
  if (!saved.pipe && !saved.inherited) fail_errno("cannot look into the FIFO " + channel.name());
  if (!saved.pipe) return;
  // A pipe that a resumed guest has yet to read from may be the wrong one.
  if (channel.stream->on_trial()) {
    saved.pipe->hung_up = false;
    return;
  }
  saved.writer_finished = std::exchange(channel.hung_up, saved.pipe->hung_up) || saved.input.ended;
  saved.input.next = saved.pipe->waiting;
}

void describe_copies(const Copied& copied, SavedChannel& saved) {
  const auto describe = [](File& file) {
    SavedMirror copy{path_of_descriptor(file.descriptor())};
    if (S_ISREG(file.type())) copy.stamp = stamp_of(current_status(file));
    if (copy.stamp && is_qcow2(file)) copy.stamp->size = Stamp::kAnySize;
    return copy;
  };
  const std::vector<FilePtr> copies = copied.copies();
  if (is_qcow2(*copies.at(0))) saved.format = DiskFormat::qcow2;
  if (!copied.had_mirror && saved.format == DiskFormat::raw) return;
  const SavedMirror first = describe(*copies[0]);
  saved.path = first.path;
  saved.stamp = first.stamp;
  saved.mode = copies[0]->status().st_mode;
  if (copied.had_mirror) saved.mirror = copies.size() > 1 ? describe(*copies[1]) : SavedMirror{};
}

void hide(const Trace& trace, SavedWorld& saved) {
  const auto found = saved.channels.find(trace.handle);
  if (found == saved.channels.end()) return;
  SavedChannel& channel = found->second;
  if (trace.taken) channel.input.put_back.push_front(trace.taken->bytes());
  if (trace.offset) {
    (channel.twin == Handle::none ? channel : saved.channels.at(channel.twin)).offset =
        *trace.offset;
  }
  if (trace.opened) saved.channels.erase(found);
}

}  // namespace

class Capture {
 public:
  Capture(const Handles& handles, Attachments& attachments)
      : handles_(handles), attachments_(attachments), nodes_(saved_.nodes, attachments) {}

  /// `unconfirmed` has the newest first.
  SavedWorld run(const Output& output, const std::vector<Trace>& unconfirmed) {
    if (auto* overlay = dynamic_cast<Overlay*>(handles_.file_system_.get())) {
      saved_.overlay = true;
      for (const NodePtr& node : overlay->tree().changed()) nodes_.add(node);
    }
    saved_.last = handles_.last_;
    saved_.working_directory.kind = Kind::lost;
    if (const FilePtr& directory = handles_.working_directory_.file) {
      saved_.working_directory = describe({.file = directory});
    }
    std::map<const Channel*, Handle> handle_of;
    for (const auto& [handle, channel] : handles_.channels_) {
      saved_.channels.emplace(handle, describe(*channel));
      handle_of[channel.get()] = handle;
    }
    output.for_each_unsent([&](const Channel& channel, ByteView bytes) {
      const Handle handle = handle_of.emplace(&channel, Handle::none).first->second;
      saved_.unsent.push_back({handle, channel.inherited_as, copy_of(bytes)});
    });
    for (const Trace& trace : unconfirmed) hide(trace, saved_);
    for (auto& [handle, saved] : saved_.channels) {
      describe_listing(*handles_.channels_.at(handle)->file, saved);
    }
    if (handles_.journal_ != nullptr) handles_.journal_->add_used_files(saved_);
    for (auto& [path, used] : saved_.used)
      used.identity = handles_.aliases_.known_as(used.identity);
    return std::move(saved_);
  }

 private:
  using Kind = SavedChannel::Kind;

  SavedChannel describe(const Channel& channel) {
    File& file = *channel.file;
    if (const auto* missing = dynamic_cast<const MissingFile*>(&file)) {
      SavedChannel saved = missing->saved();
      if (saved.contents) saved.kind = Kind::lost;  // They are not in this checkpoint.
      saved.twin = Handle::none;
      return saved;
    }
    SavedChannel saved{.mode = file.status().st_mode,
                       .offset = offset_of(file),
                       .identity = handles_.aliases_.known_as(file.identity()),
                       .descriptor = channel.inherited_as,
                       .inherited = channel.inherited_as >= 0,
                       .terminal = channel.is(Stream::Kind::terminal),
                       .continued = channel.continued,
                       .sent = channel.sent,
                       .file_lock = channel.file_lock};
    for (const Locks::Lock& lock : channel.range_locks.held()) {
      saved.range_locks.push_back({lock.owner == 0, lock.exclusive, lock.start, lock.end});
    }
    if (channel.stream) describe_stream(channel, saved);

    if (const auto* overlaid = dynamic_cast<const OverlayFile*>(&file)) {
      saved.kind = Kind::overlaid;
      saved.node = nodes_.add(overlaid->node());
      saved.path = overlaid->node()->origin;
      saved.flags = overlaid->flags();
    } else {
      saved.path = path_of_descriptor(file.descriptor());
      saved.flags = ::fcntl(file.descriptor(), F_GETFL) & kLastingFlags;
      saved.kind = S_ISREG(file.type()) ? describe_regular(channel, saved)
                                        : describe_special(channel, saved);
    }
    if (channel.device) saved.kind = Kind::device;
    if (channel.copied) describe_copies(*channel.copied, saved);
    return saved;
  }

  static void describe_listing(File& file, SavedChannel& saved) {
    if (!S_ISDIR(saved.mode) || saved.offset <= 0) return;
    if (auto* overlaid = dynamic_cast<OverlayFile*>(&file)) saved.listing = overlaid->listing();
    if (saved.kind == Kind::named && file.descriptor() >= 0 && !is_synthetic(file)) {
      saved.unlisted = checksum_of_unlisted(file, saved.offset);
    }
  }

  Kind describe_special(const Channel& channel, SavedChannel& saved) const {
    const Identity identity = channel.file->identity();
    const auto inherited = handles_.inherited_.find(identity);
    // As from /dev/stdout. But what was /dev/null stays that, whatever the standard input was.
    if (channel.stream && !saved.inherited && inherited != handles_.inherited_.end() &&
        !is_harmless_device(channel.file->status())) {
      saved.descriptor = inherited->second;
    }
    if (channel.stream && saved.descriptor >= 0) return Kind::stream;
    if (find_name(*channel.file, saved.path)) return Kind::named;
    if (!S_ISDIR(saved.mode) && !S_ISFIFO(saved.mode)) return Kind::lost;
    saved.mode = current_status(*channel.file).st_mode;
    if (S_ISDIR(saved.mode) && current_status(*channel.file).st_nlink != 0) return Kind::lost;
    saved.inode = describe_inode(*channel.file);
    return Kind::nameless;
  }

  Kind describe_regular(const Channel& channel, SavedChannel& saved) {
    File& file = *channel.file;
    if (is_synthetic(file)) {
      const std::string own = fmt::format("/proc/{}/", ::getpid());
      if (saved.path.starts_with(own)) saved.path.replace(0, own.size(), "/proc/self/");
      return Kind::named;
    }
    const struct stat status = current_status(file);
    saved.mode = status.st_mode;
    saved.stamp = stamp_of(status);
    if (saved.inherited) saved.twin = twin_of(file, saved);
    const bool is_output = saved.inherited && (saved.flags & O_ACCMODE) != O_RDONLY;

    if (!find_name(file, saved.path) && !channel.device) {
      if (is_output) return Kind::stream;
      // What the guest wrote to a copy would not reach the file's other names.
      if ((saved.flags & O_ACCMODE) != O_RDONLY && has_other_names(file, status)) return Kind::lost;
      saved.inode = describe_inode(file);
      saved.contents = attachments_.add_file(file, status.st_size, saved.path);
      return Kind::nameless;
    }
    if (!is_output) return Kind::named;
    with_reader(file.descriptor(), [&](int reader) {
      saved.ends = checksum_of_ends(reader, status.st_size, saved.path);
    });
    if (saved.sent > 0 && status.st_size <= kLargestCopiedOutput) {
      saved.contents = attachments_.add_file(file, status.st_size, saved.path);
    }
    return Kind::output;
  }

  bool find_name(const File& file, std::string& path) const {
    if (leads_to(path, file.identity())) return true;
    const auto linked =
        handles_.journal_ != nullptr ? handles_.journal_->linked_name(file) : std::nullopt;
    path = linked.value_or(path);
    return linked.has_value();
  }

  bool has_other_names(const File& file, const struct stat& status) const {
    return status.st_nlink > 0 &&
           (handles_.journal_ == nullptr || status.st_nlink > handles_.journal_->links_kept(file));
  }

  Handle twin_of(const File& file, const SavedChannel& saved) const {
    for (const auto& [handle, other] : saved_.channels) {
      if (other.inherited && other.identity == saved.identity &&
          share_description(file.descriptor(), handles_.channels_.at(handle)->file->descriptor())) {
        return handle;
      }
    }
    return Handle::none;
  }

  const Handles& handles_;
  Attachments& attachments_;
  SavedWorld saved_;
  NodeTable nodes_;
};

}  // namespace twinvm::world

namespace twinvm {

world::SavedWorld HostWorld::save(world::Attachments& attachments) {
  const Lock lock{mutex_};
  custody_.check();
  // An earlier checkpoint leads to the whole file, and this one would not.
  for (const world::Output::Loss& loss : output_.losses()) {
    if (loss.channel->stream) continue;
    fail("some of what was written to {} is lost: {}", loss.name,
         describe_errno(loss.channel->failure));
  }
  std::vector<world::Trace> traces;
  for (const Anticipation& ahead : Reversed{unconfirmed_}) traces.push_back(ahead.trace);
  world::SavedWorld saved = world::Capture{handles_, attachments}.run(output_, traces);
  saved.sockets = sockets_.save();
  saved.clocks = clocks_.readings();
  return saved;
}

}  // namespace twinvm
