// HostWorld::save.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/error.h"
#include "base/reversed.h"
#include "world/descriptors.h"
#include "world/host_world.h"
#include "world/overlay/overlay.h"
#include "world/overlay/overlay_file.h"
#include "world/saving/nodes.h"

namespace twinvm::world {
namespace {

/// An output of up to this size is saved too, because `twinvm resume DIR >FILE` empties it.
constexpr std::int64_t kLargestCopiedOutput = 32 * kMiB;

constexpr int kLastingFlags = O_ACCMODE | O_APPEND | O_PATH | O_SYNC | O_NOATIME;

/// Whether the kernel makes a file up as it is read.
bool is_synthetic(const File& file) {
  struct statfs system {};
  ::fstatfs(file.descriptor(), &system);
  return system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
         system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC;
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

  SavedWorld run(const Output& output) {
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
    return std::move(saved_);
  }

 private:
  using Kind = SavedChannel::Kind;

  SavedChannel describe(const Channel& channel) {
    File& file = *channel.file;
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
      saved.range_locks.push_back({lock.owner == nullptr, lock.exclusive, lock.start, lock.end});
    }
    if (channel.stream) saved.input = channel.stream->progress();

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
    return saved;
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
    return leads_to(saved.path, identity) ? Kind::named : Kind::lost;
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
    if (saved.inherited) saved.twin = twin_of(saved);
    const bool is_output = saved.inherited && (saved.flags & O_ACCMODE) != O_RDONLY;

    if (!find_name(file, saved.path) && !channel.device) {
      if (is_output) return Kind::stream;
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

  /// As after `2>&1`. Two separate opens that stand at the same place pass for one.
  Handle twin_of(const SavedChannel& saved) const {
    for (const auto& [handle, other] : saved_.channels) {
      if (other.inherited && other.identity == saved.identity && other.flags == saved.flags &&
          other.offset == saved.offset) {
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
  world::SavedWorld saved = world::Capture{handles_, attachments}.run(output_);
  saved.clocks = clocks_.readings();
  for (const Anticipation& ahead : Reversed{unconfirmed_}) world::hide(ahead.trace, saved);
  return saved;
}

}  // namespace twinvm
