#include "world/watches.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

#include <algorithm>
#include <random>
#include <thread>

#include "world/host_file.h"

namespace twinvm::world {
namespace {

/// Searches of /proc take a tenth of the time at most, with this much on credit.
constexpr int kSearchShare = 10;
constexpr Duration kSearchCredit = 2s;

/// A process that has just handed over to the guest needs a moment to go to sleep.
constexpr Duration kTimeToSettle = 1s;

bool is_local(long file_system) {
  constexpr auto kLocal =
      std::to_array<long>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                           TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC});
  return std::ranges::count(kLocal, file_system) != 0;
}

/// Locks show even where processes do not. Those of open file descriptions may be the guest's.
bool is_locked_by_another(int fd) {
  struct flock lock {
    .l_type = F_WRLCK
  };
  return ::fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid != -1;
}

bool settle(const std::vector<std::string>& processes) {
  for (const Instant limit = Clock::now() + kTimeToSettle; any_runs(processes);) {
    if (Clock::now() >= limit) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

}  // namespace

Watches::Watches()
    : first_number_(static_cast<std::int64_t>(std::random_device{}() | 1) << 30),
      last_number_(first_number_) {}

auto Watches::stamp_of(const struct stat& status) -> Stamp {
  return {status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

Reply Watches::look(const ChannelPtr& channel, const Request& request, bool locked) {
  Watch& watch = watch_for(channel, request.handle);
  const bool thorough = request.op == Op::survey;
  take_events(!thorough && request.args[0] != 0 ? &watch : nullptr);
  if (!watch.holders_known || watch.holders.open) {
    search(thorough && request.args[0] != 0);
  }

  // The kernel keeps pages of FUSE for as long as the file's time stays, as it does under stores.
  if (watch.on_fuse) ::posix_fadvise(channel->file->descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  const struct stat status = current_status(*channel->file);
  if (!thorough) watch.stamp = stamp_of(status);
  Sighting sighting{static_cast<std::uint64_t>(status.st_size), describe(watch, *channel)};
  if (locked) sighting.flags |= Sighting::locked;
  if (thorough && request.args[1] != 0 && !locked && sighting.is(Sighting::mapped) &&
      !settle(watch.holders.mappers)) {
    sighting.flags |= Sighting::restless;
  }
  const bool certain = watch.holders_known && watch.home != Home::opaque;
  if (sighting.is(Sighting::written) || (!certain && watch.home != Home::overlay)) announce(watch);
  return {0, copy_of(bytes_of(sighting))};
}

std::uint64_t Watches::describe(const Watch& watch, const Channel& channel) {
  if (watch.home == Home::overlay) return 0;
  const Holders& holders = watch.holders;
  const int fd = channel.file->descriptor();
  const bool locked_outside = fd >= 0 && is_locked_by_another(fd);
  // Behind FUSE anyone may have it mapped. Under an overlay the guest shares it with nobody.
  const bool mapped = fd >= 0 && (!holders.mappers.empty() || locked_outside || watch.on_fuse);
  const auto flag = [](bool set, Sighting::Flag value) { return set ? std::uint64_t{value} : 0; };
  return flag(holders.open || !watch.holders_known || locked_outside, Sighting::held) |
         flag(holders.writing || locked_outside, Sighting::written) |
         flag(mapped, Sighting::mapped) | flag(watch.on_fuse && locked_outside, Sighting::distant);
}

Reply Watches::news(std::int64_t since) {
  if (since < first_number_ || since > last_number_) {
    return {last_number_, copy_of(bytes_of(Handle::none))};
  }
  take_events(nullptr);
  for (const Identity& identity : polled_) {
    Watch& watch = watches_.at(identity);
    const ChannelPtr channel = watch.channel.lock();
    if (!channel) continue;
    const Stamp stamp = stamp_of(current_status(*channel->file));
    if (std::exchange(watch.stamp, stamp) != stamp) announce(watch);
  }
  std::vector<Handle> handles;
  for (auto next = news_.upper_bound(since); next != news_.end(); ++next) {
    handles.push_back(next->second);
  }
  return {last_number_, copy_all(handles)};
}

auto Watches::watch_for(const ChannelPtr& channel, Handle handle) -> Watch& {
  File& file = *channel->file;
  const auto known = watches_.find(file.identity());
  if (known != watches_.end() && known->second.channel.lock() == channel) return known->second;
  // Another file may have got the inode of one that was closed.
  if (known != watches_.end() || watches_.size() > 2 * after_forgetting_) forget_closed();

  Watch& watch = watches_[file.identity()];
  watch.channel = channel;
  watch.handle = handle;
  if (news_.contains(watch.last_news)) announce(watch);
  const std::filesystem::path path = text_of(file.perform({.op = Op::path_of}).data);
  watch.holders.name = path.filename();

  if (!inotify_) inotify_ = Fd{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  const std::string place =
      file.descriptor() >= 0 ? path_to_descriptor(file.descriptor()) : path.string();
  struct statfs system {};
  if (::statfs(place.c_str(), &system) < 0 && file.descriptor() < 0) {
    watch.home = Home::overlay;
    watch.holders_known = true;
    return watch;
  }
  watch.on_fuse = system.f_type == FUSE_SUPER_MAGIC;
  watch.inotify_id =
      ::inotify_add_watch(inotify_.get(), place.c_str(), IN_OPEN | IN_MODIFY | IN_CLOSE);
  if (watch.inotify_id >= 0) by_inotify_id_[watch.inotify_id] = file.identity();
  if (watch.inotify_id < 0 || watch.on_fuse) {
    watch.home = Home::opaque;
  } else if (!is_local(system.f_type)) {
    watch.home = Home::network;
    polled_.insert(file.identity());
  }
  return watch;
}

void Watches::forget_closed() {
  std::erase_if(watches_, [&](const auto& entry) {
    const Watch& watch = entry.second;
    if (!watch.channel.expired()) return false;
    ::inotify_rm_watch(inotify_.get(), watch.inotify_id);
    by_inotify_id_.erase(watch.inotify_id);
    polled_.erase(entry.first);
    news_.erase(watch.last_news);
    return true;
  });
  after_forgetting_ = watches_.size();
}

void Watches::take_events(const Watch* own_change) {
  const auto take = [&](Watch& watch, std::uint32_t mask) {
    if (mask == IN_MODIFY && &watch == own_change) return;
    // A newcomer may be a writer, so the guest has to look again.
    if (mask != IN_MODIFY) watch.holders_known = false;
    if (mask != IN_CLOSE_NOWRITE) announce(watch);
  };
  // Events of files carry no names, and so are all of one size.
  std::array<std::uint8_t, 256 * sizeof(inotify_event)> buffer{};
  for (ssize_t size = 0; (size = ::read(inotify_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size; at += sizeof(inotify_event)) {
      const int id = load<int>(buffer, at + offsetof(inotify_event, wd));
      const auto mask = load<std::uint32_t>(buffer, at + offsetof(inotify_event, mask));
      if (mask == IN_Q_OVERFLOW) {
        for (auto& [identity, watch] : watches_) take(watch, mask);
      } else if (const auto found = by_inotify_id_.find(id); found != by_inotify_id_.end()) {
        take(watches_.at(found->second), mask);
      }
    }
  }
}

void Watches::announce(Watch& watch) {
  news_.erase(watch.last_news);
  watch.last_news = ++last_number_;
  news_[watch.last_news] = watch.handle;
}

void Watches::search(bool at_any_cost) {
  const Instant start = Clock::now();
  if (!at_any_cost && searches_paid_ > start + kSearchCredit) return;
  std::map<Identity, Holders> found;
  for (const auto& [identity, watch] : watches_) {
    if (watch.home != Home::overlay) found[identity].name = watch.holders.name;
  }
  find_holders(found);
  for (auto& [identity, holders] : found) {
    Watch& watch = watches_.at(identity);
    if (holders.writing && !watch.holders.writing) announce(watch);
    watch.holders = std::move(holders);
    watch.holders_known = true;
  }
  searches_paid_ = std::max(searches_paid_, start) + kSearchShare * (Clock::now() - start);
}

}  // namespace twinvm::world
