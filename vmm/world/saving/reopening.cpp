#include "world/saving/reopening.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/host_world.h"
#include "world/overlay/overlay.h"
#include "world/overlay/overlay_file.h"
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
  handles_.working_directory_ = {reopen(saved_.working_directory), ENOENT};
  for (const auto& [handle, saved] : saved_.channels) {
    try {
      restore(handle, saved);
    } catch (const Error& error) {
      if (!is_stray(saved) && !saved.terminal) throw;
      notes_.push_back(fmt::format("{}; the guest goes on without it", error.what()));
    }
  }
  for (const auto& [identity, file] : remade_) ::fchmod(file.first.get(), file.second);
  // Closing any descriptor would drop record locks, so they come last.
  remade_.clear();
  for (const auto& [handle, channel] : handles_.channels_) {
    take_locks(*channel, saved_.channels.at(handle));
  }
  for (const std::string& note : notes_) say(note);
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
  if (!file) return;
  Channel& channel = handles_.insert(handle, file);
  if (saved.inherited) channel.inherited_as = saved.descriptor;
  channel.sent = saved.sent;
  if (channel.stream) channel.stream->continue_from(saved.input, custody_);
  if (saved.kind == Kind::stream) return;

  const bool moved = saved.kind == Kind::output && is_redirected_elsewhere(saved);
  channel.continued = saved.continued || (moved && saved.stamp.value().size > 0);
  if (moved || channel.stream) return;
  handles_.aliases_.add(file->identity(), saved.identity);
  if (saved.twin != Handle::none && handles_.find(saved.twin)) return;
  // What others have added to an output stays, as it would have with a shared offset.
  const bool at_end = saved.kind == Kind::output && saved.offset == saved.stamp.value().size;
  file->perform(
      {.op = Op::seek, .args = {at_end ? 0 : saved.offset, at_end ? SEEK_END : SEEK_SET}});
}

FilePtr Reopening::reopen(const SavedChannel& saved) {
  Fd fd;
  switch (saved.kind) {
    case Kind::named: fd = reopen_named(saved); break;
    case Kind::nameless: fd = remake(saved); break;
    case Kind::output: fd = reopen_output(saved); break;
    case Kind::stream: fd = reopen_stream(saved); break;
    case Kind::overlaid: return reopen_overlaid(saved);
    case Kind::device:
    case Kind::lost: break;
  }
  if (!fd) return nullptr;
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

Fd Reopening::reopen_named(const SavedChannel& saved) const {
  if (saved.stamp) verify_stamp(saved.path, *saved.stamp, resumption_);
  if (Fd twin = twin_of(saved)) return twin;
  if (saved.stamp && is_redirected_to(saved)) return duplicate(saved.descriptor);
  try {
    const int link = S_ISLNK(saved.mode) ? O_NOFOLLOW : 0;
    return open_as_owner(saved.path, saved.flags | link | O_NONBLOCK | O_NOCTTY);
  } catch (const Error& error) {
    fail("the guest needs {}", error.what());
  }
}

Fd Reopening::remake(const SavedChannel& saved) {
  if (Fd twin = twin_of(saved)) return twin;
  auto& [file, mode] = remade_[saved.identity];
  if (!file) {
    // Where it was, if possible: it may be too large for memory, or be given a name later.
    const std::filesystem::path directory = std::filesystem::path{saved.path}.parent_path();
    if (!saved.path.starts_with("/memfd:") && tree_ == nullptr) {
      file = Fd{::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    }
    if (!file) file = Fd{checked(::memfd_create("guest", MFD_CLOEXEC), "memfd_create")};
    mode = saved.mode & ALLPERMS;
    Attachments::write_file(resumption_.blocks, saved.contents.value(), file.get(),
                            saved.stamp.value().size, saved.path);
  }
  return open_file(path_to_descriptor(file.get()), saved.flags);
}

ChannelPtr Reopening::next_device(const SavedChannel& saved) {
  if (devices_.empty()) fail("the guest needs its device {}", saved.path);
  if (saved.stamp) verify_stamp(saved.path, *saved.stamp, resumption_);
  ChannelPtr device = std::move(devices_.front());
  devices_.pop_front();
  return device;
}

void Reopening::take_locks(Channel& channel, const SavedChannel& saved) {
  std::vector<Request> requests;
  if (saved.file_lock != 0) requests.push_back({.op = Op::lock_file, .args = {saved.file_lock}});
  for (const SavedLock& lock : saved.range_locks) {
    const struct flock range {
      .l_type = lock.exclusive ? short{F_WRLCK} : short{F_RDLCK}, .l_start = lock.start,
      .l_len = lock.end == INT64_MAX ? 0 : lock.end - lock.start
    };
    requests.push_back({.op = Op::lock_range,
                        .args = {lock.of_process ? F_SETLK : F_OFD_SETLK},
                        .data = copy_of(bytes_of(range))});
  }
  for (const Request& request : requests) {
    if (handles_.lock(channel, request).result == 0) continue;
    fail("the guest had a lock on {}, which someone else has now", saved.path);
  }
}

}  // namespace twinvm::world

namespace twinvm {

void HostWorld::resume(const world::SavedWorld& saved, const world::Resumption& resumption) {
  const Lock lock{mutex_};
  world::Reopening reopening{handles_, custody_, saved, resumption};
  reopening.run();
  clocks_.continue_from(saved.clocks);
  for (const world::Unsent& unsent : saved.unsent) {
    const world::ChannelPtr channel = reopening.channel_for(unsent);
    if (!channel) continue;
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
