// How a HostShadow opens what the guest has open, once the primary is gone.

#include <fcntl.h>

#include <thread>

#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/overlay/guarded_file.h"
#include "world/shadow/host_shadow.h"

namespace twinvm::world {
namespace {

/// A file server keeps the locks of a host that has died for a while: by default 90 s in NFS.
constexpr Duration kLongestWaitForLocks = 2min;

/// Tries a job until the primary has let go of what it needs.
void patiently(const std::function<void()>& job) {
  const Instant began = Clock::now();
  for (bool told = false;; std::this_thread::sleep_for(20ms)) {
    try {
      return job();
    } catch (const Error& error) {
      if (Clock::now() > began + kLongestWaitForLocks) throw;
      if (Clock::now() > began + 1s && !std::exchange(told, true))
        say(fmt::format("the takeover waits: {}", error.what()));
    }
  }
}

}  // namespace

void HostShadow::take_over() {
  if (devices_ && !saved_devices_.overlay) patiently([this] { seat_devices(true); });
  if (devices_) patiently([this] { seat_devices(false); });
  const std::scoped_lock lock{host_.mutex_};
  for (const auto& [handle, open] : opens_) {
    if (open->kind == Kind::shared) reopen(handle, *open);
    if (open->modes && open->kind != Kind::lost) handles_.find(handle)->perform(*open->modes);
    if (open->kind == Kind::stream) continue_stream(handle, *open);
  }
  // Closing any descriptor would drop record locks, so they come last.
  patiently([this] { host_.sockets_.resume(sockets_); });
  for (const auto& [handle, open] : opens_) {
    patiently([&, channel = handles_.find(handle)] { handles_.take_locks(*channel); });
  }
}

void HostShadow::reopen(Handle handle, Open& open) {
  const ChannelPtr held = handles_.find(handle);
  File& place = *held->file;
  if ((open.flags & O_PATH) != 0) return;
  if (S_ISCHR(place.type()) && !is_safe_device(place.status())) {
    return lose(handle, open.name, place.type(), "is a device of the primary's");
  }
  if (S_ISDIR(place.type()) && open.lookalike && open.offset != 0) {
    return lose(handle, open.name, place.type(), "this host would list in another order");
  }
  const int flags = open.flags & ~(O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_DIRECT | O_ASYNC);
  if (!open.opened && place.descriptor() < 0) {
    open.opened = place.open(flags, 0, 0).file;
  } else if (!open.opened) {
    try {
      Fd fd = open_as_owner(path_to_descriptor(place.descriptor()), flags | O_NONBLOCK | O_NOCTTY);
      ::lseek(fd.get(), open.at_end ? 0 : open.offset, open.at_end ? SEEK_END : SEEK_SET);
      open.opened = handles_.file_system().adopt(std::make_shared<HostFile>(std::move(fd)),
                                                 FileSystem::Role::standard_output);
    } catch (const Error&) {
      // That matters only if the guest uses it.
    }
  }
  if (!open.opened) return lose(handle, open.name, place.type(), "cannot be opened on this host");
  Channel& channel = handles_.insert(handle, open.opened);
  channel.file_lock = held->file_lock;
  channel.range_locks = held->range_locks;
}

void HostShadow::continue_stream(Handle handle, Open& open) {
  const ChannelPtr channel = handles_.find(handle);
  if (const std::uint64_t sent = std::exchange(open.sent, 0); sent != 0 && !devices_) {
    say(fmt::format("{} goes on here, after its first {} bytes", open.name,
                    sent - open.unsent.size()));
  }
  if (open.unsent.empty()) return;
  const Request write{.op = Op::write, .data = {open.unsent.begin(), open.unsent.end()}};
  open.unsent.clear();
  host_.output_.promise(*channel, write.data.size());
  host_.output_.keep(channel, write);
}

}  // namespace twinvm::world
