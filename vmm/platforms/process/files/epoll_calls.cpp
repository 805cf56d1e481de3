#include <sys/epoll.h>

#include <algorithm>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/readiness.h"

namespace twinvm::process {
namespace {

constexpr int kDeepestNesting = 4;

/// Whether watching `id` from `list` would make a ring of lists, or too long a chain.
bool loops(OpenFiles& files, ObjectId id, const WatchList& list, int depth = 0) {
  const Description* description = files.find(id);
  const auto* inner = description != nullptr ? description->as<WatchList>() : nullptr;
  if (inner == nullptr) return false;
  return inner == &list || depth == kDeepestNesting ||
         std::ranges::any_of(inner->watches, [&](const auto& entry) {
           return loops(files, entry.first.first, list, depth + 1);
         });
}

Result sys_epoll_create(Call& call) {
  return call.arg<int>(0) > 0 ? install(call, WatchList{}, O_RDWR) : -EINVAL;
}

Result sys_epoll_create1(Call& call) {
  return install(call, WatchList{}, O_RDWR | only(EPOLL_CLOEXEC, call.arg<int>(0)));
}

Result sys_epoll_ctl(Call& call) {
  const int operation = call.arg<int>(1);
  const int fd = call.arg<int>(2);
  OpenFiles& files = call.open_files();
  auto& list = opened_as<WatchList>(call, call.arg<int>(0));
  const Description& watched = opened(call, fd);
  const auto* file = watched.as<WorldFile>();
  if ((file != nullptr && file->is_storage()) || watched.as<SelfEntry>() != nullptr) return -EPERM;
  if (watched.as<WatchList>() == &list) return -EINVAL;

  const ObjectId list_id = opened(call, call.arg<int>(0)).id;
  if (call.in_version_1()) {
    for (const WatchList::Key& old : std::set{list.candidates}) {
      if (files.find(old.first) == nullptr) files.unwatch(list_id, old);
    }
  }
  const WatchList::Key key{watched.id, fd};
  switch (operation) {
    case EPOLL_CTL_DEL:
      if (!list.watches.contains(key)) return -ENOENT;
      files.unwatch(list_id, key);
      return 0;
    case EPOLL_CTL_ADD:
      if (list.watches.contains(key)) return -EEXIST;
      if (loops(files, key.first, list)) return -ELOOP;
      break;
    case EPOLL_CTL_MOD:
      if (!list.watches.contains(key)) return -ENOENT;
      break;
    default: return -EINVAL;
  }
  const auto event = call.get<epoll_event>(call.pointer(3));
  files.watch(list_id, key, {.events = event.events, .data = event.data.u64});
  call.notify(list_id);
  return 0;
}

void note_report(WatchList::Watch& watch, unsigned events, std::uint64_t transfers) {
  watch.reported = watch.transfers == transfers ? watch.reported | events : events;
  watch.transfers = transfers;
  watch.armed = (watch.events & EPOLLONESHOT) == 0;
}

/// Any other has to be asked each time: the host, the clock or the caller decides whether it is
/// ready.
bool announces_changes(Call& call, ObjectId id) {
  const Description* watched = call.open_files().find(id);
  return !call.in_version_1() && watched != nullptr && watched->as<WorldFile>() == nullptr &&
         watched->as<Ticker>() == nullptr && watched->as<SignalSource>() == nullptr &&
         watched->as<WatchList>() == nullptr;
}

Result wait(Call& call, std::optional<Duration> timeout) {
  const int most = call.arg<int>(2);
  if (most <= 0) return -EINVAL;
  auto& list = opened_as<WatchList>(call, call.arg<int>(0));
  Readiness readiness{call};
  std::erase_if(list.candidates, [&](const WatchList::Key& key) {
    return announces_changes(call, key.first) &&
           readiness.news(key.first, list.watches.at(key)) == 0;
  });
  readiness.want(opened(call, call.arg<int>(0)), EPOLLIN);

  int count = 0;
  auto next = list.candidates.upper_bound(list.last_reported);
  for (std::size_t left = list.candidates.size(); left > 0 && count < most; --left) {
    if (next == list.candidates.end()) next = list.candidates.begin();
    const WatchList::Key key = *next++;
    WatchList::Watch& watch = list.watches.at(key);
    const unsigned events = readiness.news(key.first, watch);
    if (events == 0) continue;
    call.put(call.pointer(1) + count * sizeof(epoll_event),
             epoll_event{events, {.u64 = watch.data}});
    ++count;
    note_report(watch, events, readiness.transfers(*call.open_files().find(key.first)));
    list.last_reported = count == most ? key : WatchList::Key{};
  }
  return count > 0 ? count : wait_or_time_out(call, readiness, timeout);
}

Result masked_wait(Call& call, std::optional<Duration> timeout) {
  mask_signals(call, call.pointer(4), call.arg(5));
  return wait(call, timeout);
}

constexpr auto kEpollCalls = std::to_array<SystemCall>({
    {SYS_epoll_create, sys_epoll_create},
    {SYS_epoll_create1, sys_epoll_create1},
    {SYS_epoll_ctl, sys_epoll_ctl},
    {SYS_epoll_wait, [](Call& c) { return wait(c, milliseconds_argument(c, 3)); }},
    {SYS_epoll_pwait, [](Call& c) { return masked_wait(c, milliseconds_argument(c, 3)); }},
    {SYS_epoll_pwait2, [](Call& c) { return masked_wait(c, timespec_argument(c, 3)); }},
});

}  // namespace

SystemCalls epoll_calls() { return kEpollCalls; }

}  // namespace twinvm::process
