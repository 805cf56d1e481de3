// How a HostShadow gets the handles that the guest has when it is copied.

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/format/serial.h"
#include "world/descriptors.h"
#include "world/saving/missing.h"
#include "world/saving/reopening.h"
#include "world/shadow/host_shadow.h"

namespace twinvm::world {
namespace {

/// Others may have added to it since, so its stamp says nothing.
void require_same_output(const SavedChannel& saved) {
  const auto size = static_cast<std::uint64_t>(saved.stamp.value().size);
  const Fd file{::open(saved.path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file || checksum_of_ends(file.get(), size, saved.path) != saved.ends)
    fail("the guest writes to {}, which is not on storage that both hosts see", saved.path);
}

}  // namespace

void HostShadow::begin(ByteView description) {
  Description all;
  deserialise(description, all);
  SavedWorld& saved = all.world;
  sockets_ = std::exchange(saved.sockets, {});
  saved_devices_.overlay = saved.overlay;
  for (auto next = saved.channels.begin(); next != saved.channels.end();) {
    auto& [handle, channel] = *next;
    if (channel.kind == SavedChannel::Kind::device) {
      saved_devices_.channels.insert(saved.channels.extract(next++));
      continue;
    }
    const OpenPtr open = model(channel);
    const bool has_twin = open->kind == Kind::shared && opens_.contains(channel.twin);
    opens_[handle] = has_twin ? opens_.at(channel.twin) : open;
    ++next;
  }
  for (const Unsent& unsent : saved.unsent) {
    if (Open* open = find(unsent.handle))
      open->unsent.insert(open->unsent.end(), unsent.bytes.begin(), unsent.bytes.end());
  }

  std::unique_lock lock{host_.mutex_};
  const Resumption resumption{
      .blocks = std::move(all.blocks), .booted = devices_ != nullptr, .for_standby = true};
  Reopening{handles_, host_.custody_, saved, resumption}.run();
  host_.clocks_.continue_from(saved.clocks);
  for (const auto& [handle, open] : opens_) {
    const File& file = *handles_.find(handle)->file;
    const SavedChannel& channel = saved.channels.at(handle);
    open->lookalike = file.identity().inode != channel.identity.inode;
    if (open->kind == Kind::lost) {
      lose(handle, open->name, channel.mode, "stayed with the primary");
    } else if (dynamic_cast<const MissingFile*>(&file) != nullptr) {
      open->kind = Kind::lost;
    }
  }
  lock.unlock();
  // Under an overlay they are only read, and both hosts can have them open.
  if (saved.overlay && devices_) seat_devices(true);
}

/// Also changes `saved` into what is to be opened now.
auto HostShadow::model(SavedChannel& saved) const -> OpenPtr {
  using Saved = SavedChannel::Kind;
  Open open{.name = saved.descriptor >= 0 ? name_of_descriptor(saved.descriptor) : saved.path,
            .flags = saved.flags,
            .offset = saved.offset,
            .sent = saved.sent,
            .used = saved.input.taken > 0 || !saved.inherited};
  if (!saved.modes.empty())
    open.modes = {.op = Op::control, .args = {TCSETS}, .data = std::exchange(saved.modes, {})};

  const bool is_input = saved.descriptor == STDIN_FILENO || (saved.flags & O_ACCMODE) == O_RDONLY;
  const bool is_console = saved.terminal || devices_ != nullptr;
  const bool is_whole = (saved.pipe && saved.pipe->hung_up) || saved.input.ended;
  if (saved.kind == Saved::stream && S_ISCHR(saved.mode) && !is_console) saved.kind = Saved::named;
  switch (saved.kind) {
    case Saved::output:
      require_same_output(saved);
      open.at_end = saved.offset == saved.stamp.value().size;
      saved.stamp.reset();
      [[fallthrough]];
    case Saved::named:
      if (S_ISFIFO(saved.mode) && (saved.flags & O_PATH) == 0) open.kind = Kind::lost;
      if (open.kind == Kind::lost) break;
      saved = {.path = saved.path,
               .mode = saved.mode,
               .flags = O_PATH,
               .identity = saved.identity,
               .stamp = saved.stamp,
               .twin = saved.twin,
               .file_lock = saved.file_lock,
               .range_locks = saved.range_locks};
      break;
    case Saved::stream:
      open.kind = is_console || !is_input ? Kind::stream : is_whole ? Kind::copy : Kind::lost;
      // What the primary's leader had read ahead is still to come in the log.
      if (open.kind == Kind::stream) saved.input = {};
      break;
    case Saved::nameless: open.kind = S_ISFIFO(saved.mode) ? Kind::lost : Kind::copy; break;
    case Saved::overlaid: open.kind = Kind::copy; break;
    default: open.kind = Kind::lost;
  }
  if (open.kind == Kind::lost)
    saved = {.kind = Saved::lost, .path = saved.path, .mode = saved.mode};
  return std::make_shared<Open>(std::move(open));
}

/// Gives the disks, or the network, the handles that the guest knows them by.
void HostShadow::seat_devices(bool disks) {
  const Handle last = handles_.last_;
  const std::size_t disks_before = host_.disks_.size();
  try {
    devices_(saved_devices_, disks);
  } catch (const Error&) {
    const std::scoped_lock lock{host_.mutex_};
    handles_.channels_.erase(handles_.channels_.upper_bound(last), handles_.channels_.end());
    host_.disks_.resize(disks_before);
    throw;
  }
  const std::scoped_lock lock{host_.mutex_};
  host_.disks_.resize(disks_before);
  for (const auto& [handle, saved] : saved_devices_.channels) {
    if ((S_ISREG(saved.mode) || S_ISBLK(saved.mode)) != disks) continue;
    const auto adopted = handles_.channels_.upper_bound(last);
    if (adopted == handles_.channels_.end()) fail("the guest needs its device {}", saved.path);
    handles_.channels_[handle] = adopted->second;
    handles_.channels_.erase(adopted);
    if (disks) host_.disks_.push_back(handle);
    if (disks && saved_devices_.overlay)
      opens_[handle] = std::make_shared<Open>(Open{Kind::copy, saved.path});
  }
}

}  // namespace twinvm::world
