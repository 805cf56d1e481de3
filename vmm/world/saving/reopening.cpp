#include "world/saving/reopening.h"

#include <fcntl.h>
#include <termios.h>

#include <algorithm>

#include "base/error.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/host_world.h"
#include "world/overlay/guarded_file.h"
#include "world/overlay/overlay.h"
#include "world/overlay/overlay_file.h"
#include "world/saving/missing.h"
#include "world/saving/nodes.h"

namespace twinvm::world {
namespace {

/// Descriptors that a shell or a build tool left open must not keep a guest from being resumed.
bool is_stray(const SavedChannel& saved) {
  return saved.descriptor > STDERR_FILENO && saved.offset <= 0 && saved.sent == 0 &&
         saved.input.taken == 0;
}

}  // namespace

Reopening::Reopening(Handles& handles, Custody& custody, const SavedWorld& saved,
                     const Resumption& resumption)
    : handles_(handles), custody_(custody), saved_(saved), resumption_(resumption) {
  auto* overlay = dynamic_cast<Overlay*>(handles.file_system_.get());
  if (saved.overlay && overlay == nullptr) fail("the guest was saved with --overlay, and needs it");
  if (overlay == nullptr) return;
  tree_ = &overlay->tree();
  nodes_ = restore_nodes(*tree_, saved.nodes, resumption);
}

void Reopening::run() {
  for (const auto& [handle, channel] : std::exchange(handles_.channels_, {})) {
    handles_.park(*channel);  // Closing it later would drop the locks that are taken below.
    if (channel->device) devices_.push_back(channel);
    if (channel->inherited_as >= 0) inherited_[channel->inherited_as] = channel;
  }
  handles_.last_ = saved_.last;
  for (const auto& [path, used] : saved_.used) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) == 0)
      handles_.aliases_.add(identity_of(status), used.identity);
  }
  const SavedChannel& directory = saved_.working_directory;
  handles_.working_directory_ = {directory.kind == Kind::lost ? nullptr : reopen(directory),
                                 ENOENT};
  for (const auto& [handle, saved] : saved_.channels) {
    if (saved.kind == Kind::named) inspect_fifo(saved);
  }
  for (const auto& [handle, saved] : saved_.channels) {
    try {
      restore(handle, saved);
    } catch (const Error& error) {
      const bool may_be_unused = dynamic_cast<const Unavailable*>(&error) != nullptr;
      if (!may_be_unused && !is_stray(saved) && !saved.terminal) throw;
      handles_.insert(handle, std::make_shared<MissingFile>(saved, error.what()));
    }
  }
  // Closing any descriptor would drop record locks, so they come last.
  finish_remaking();
  for (const auto& [handle, channel] : handles_.channels_) {
    take_locks(*channel, saved_.channels.at(handle));
  }
  if (!resumption_.for_standby) std::ranges::for_each(notes_, say);
}

ChannelPtr Reopening::channel_for(const Unsent& unsent) const {
  const auto inherited = inherited_.find(unsent.descriptor);
  if (ChannelPtr open = handles_.find(unsent.handle)) return open;
  return inherited == inherited_.end() ? nullptr : inherited->second;
}

void Reopening::restore(Handle handle, const SavedChannel& saved) {
  if (saved.kind == Kind::device) {
    handles_.channels_[handle] = next_device(saved);
    return;
  }
  const FilePtr file = reopen(saved);
  Channel& channel = handles_.insert(handle, file);
  if (saved.inherited) channel.inherited_as = saved.descriptor;
  channel.sent = saved.sent;
  if (channel.stream) restore_stream(channel, saved);
  if (saved.kind == Kind::stream) return;

  const bool moved = saved.kind == Kind::output && is_redirected_elsewhere(saved);
  channel.continued = saved.continued || (moved && saved.stamp.value().size > 0);
  if (moved || channel.stream) return;
  handles_.aliases_.add(file->identity(), saved.identity);
  if (saved.twin != Handle::none && handles_.find(saved.twin)) return;
  restore_position(*file, saved);
}

void Reopening::restore_stream(Channel& channel, const SavedChannel& saved) {
  const std::string name = saved.inherited ? kInheritedPipes : saved.path;
  const bool accepted = resumption_.accepts(name);
  if (saved.failure != 0 && !accepted) {
    fail(
        "some of what was written to {} before the checkpoint is lost: {}. To go on without it, "
        "give --accept-changed {}",
        channel.name(), describe_errno(saved.failure), name);
  }
  Stream& stream = channel.stream.value();
  stream.continue_from(saved.input, custody_);
  channel.hung_up = has_ended(saved);
  const bool may_be_another = saved.kind == Kind::stream ? !channel.hung_up : lost_writer(saved);
  const bool has_traits = !saved.input.head.empty() || !saved.input.next.empty();
  if (may_be_another && has_traits && !accepted && !resumption_.booted) {
    stream.put_on_trial(
        saved.input.next,
        fmt::format("the guest's input does not go on after its first {} bytes, as it would from "
                    "`tail -c +{}`. To take it as it is, give --accept-changed {}",
                    saved.input.taken, saved.input.taken + 1, name));
  }
  if (saved.modes.size() == sizeof(termios)) {
    const auto modes = load<termios>(saved.modes);
    channel.controlled = ::tcsetattr(stream.descriptor(), TCSANOW, &modes) == 0;
  }
}

void Reopening::restore_position(File& file, const SavedChannel& saved) const {
  if (saved.unlisted && checksum_of_unlisted(file, saved.offset) != saved.unlisted &&
      !resumption_.accepts(saved.path)) {
    fail(
        "the guest was reading the directory {}, which would now go on with other entries. To let "
        "it, name the directory with --accept-changed",
        saved.path);
  }
  if (auto* overlaid = dynamic_cast<OverlayFile*>(&file)) overlaid->listing() = saved.listing;
  // What others have added to an output stays, as it would have with a shared offset.
  const bool at_end = saved.kind == Kind::output && saved.offset == saved.stamp.value().size;
  file.perform({.op = Op::seek, .args = {at_end ? 0 : saved.offset, at_end ? SEEK_END : SEEK_SET}});
}

FilePtr Reopening::reopen(const SavedChannel& saved) {
  Fd fd;
  switch (saved.kind) {
    case Kind::named: fd = reopen_named(saved, saved.flags); break;
    case Kind::nameless: fd = remake(saved); break;
    case Kind::output: fd = reopen_output(saved); break;
    case Kind::stream: fd = reopen_stream(saved); break;
    case Kind::overlaid: return reopen_overlaid(saved);
    case Kind::device:
    case Kind::lost:
      throw Unavailable{fmt::format("it uses {}, which cannot be opened again", saved.path)};
  }
  // It passed through any overlay before.
  return handles_.file_system_->adopt(std::make_shared<HostFile>(std::move(fd)),
                                      FileSystem::Role::standard_output);
}

FilePtr Reopening::reopen_overlaid(const SavedChannel& saved) {
  const NodePtr& node = nodes_.at(saved.node);
  FilePtr original;
  if (S_ISREG(saved.mode) && (saved.flags & O_PATH) == 0 && !node->origin.empty()) {
    original = open_on_host(AT_FDCWD, node->origin, O_RDONLY | O_NOFOLLOW).file;
  }
  return std::make_shared<OverlayFile>(*tree_, node, saved.flags, original);
}

Fd Reopening::reopen_named(const SavedChannel& saved, int flags) const {
  if (saved.stamp) verify_stamp(saved.path, *saved.stamp, resumption_);
  if (Fd twin = twin_of(saved)) return twin;
  if (saved.stamp && is_redirected_to(saved)) return duplicate(saved.descriptor);
  struct stat status {};
  if (::stat(saved.path.c_str(), &status) == 0 && (flags & O_PATH) == 0 &&
      !resumption_.accepts(saved.path)) {
    if ((status.st_mode & S_IFMT) != (saved.mode & S_IFMT)) refuse_changed(saved.path);
    if (S_ISCHR(status.st_mode) && !is_safe_device(status)) {
      throw Unavailable{fmt::format(
          "it uses the device {}, whose state is not saved. To open it anew, name it with "
          "--accept-changed",
          saved.path)};
    }
  }
  try {
    const int link = S_ISLNK(saved.mode) ? O_NOFOLLOW : 0;
    return open_as_owner(saved.path, flags | link | O_NONBLOCK | O_NOCTTY);
  } catch (const Error& error) {
    fail("the guest needs {}", error.what());
  }
}

ChannelPtr Reopening::next_device(const SavedChannel& saved) {
  if (devices_.empty()) fail("the guest needs its device {}", saved.path);
  ChannelPtr device = std::move(devices_.front());
  devices_.pop_front();
  if (!saved.mirror || !device->copied) {
    if (saved.stamp) verify_stamp(saved.path, *saved.stamp, resumption_);
    return device;
  }
  // One of the two may have failed since.
  device->copied->had_mirror = true;
  for (const FilePtr& copy : device->copied->copies()) {
    const bool is_first = leads_to(saved.path, copy->identity());
    if (!is_first && !leads_to(saved.mirror->path, copy->identity())) {
      fail("the guest needs its device {}", saved.path);
    }
    const auto& stamp = is_first ? saved.stamp : saved.mirror->stamp;
    if (stamp) verify_stamp(is_first ? saved.path : saved.mirror->path, *stamp, resumption_);
  }
  return device;
}

void Reopening::take_locks(Channel& channel, const SavedChannel& saved) {
  channel.file_lock = saved.file_lock;
  for (const SavedLock& lock : saved.range_locks) {
    channel.range_locks.take(
        {lock.of_process ? 0 : Locks::owner_for(&channel), lock.exclusive, lock.start, lock.end});
    handles_.locked_.try_emplace(channel.file->identity());
  }
  const bool is_primarys = resumption_.for_standby && (saved.flags & O_PATH) != 0;
  if (!is_primarys) handles_.take_locks(channel);
}

}  // namespace twinvm::world

namespace twinvm {

void HostWorld::resume(const world::SavedWorld& saved, const world::Resumption& resumption) {
  const Lock lock{mutex_};
  world::Reopening reopening{handles_, custody_, saved, resumption};
  reopening.run();
  sockets_.resume(saved.sockets);
  clocks_.continue_from(saved.clocks);
  for (const world::Unsent& unsent : saved.unsent) {
    const world::ChannelPtr channel = reopening.channel_for(unsent);
    if (!channel || channel->file->descriptor() < 0) {
      if (resumption.accepts(world::kInheritedPipes)) continue;
      fail(
          "the guest has output left for a pipe that is not open now. To go on without it, give "
          "--accept-changed {}",
          world::kInheritedPipes);
    }
    output_.promise(*channel, unsent.bytes.size());
    output_.keep(channel, {.op = Op::write, .data = unsent.bytes});
    channel->sent -= unsent.bytes.size();  // It was counted before.
  }
}

void HostWorld::continue_clocks(const world::SavedWorld& saved) {
  const Lock lock{mutex_};
  clocks_.continue_from(saved.clocks);
}

void HostWorld::take_over(const world::SavedWorld& saved, const world::Resumption& resumption) {
  const Lock lock{mutex_};
  const world::Reopening overlay{handles_, custody_, saved, resumption};
  clocks_.continue_from(saved.clocks);
}

}  // namespace twinvm
