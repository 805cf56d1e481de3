#include <sys/epoll.h>

#include <algorithm>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/readiness.h"

namespace twinvm::process {
namespace {

constexpr int kDeepestNesting = 4;

/// Whether watching `id` from `list` would make a ring of lists, or too long a chain.
bool loops(Files& files, ObjectId id, const WatchList& list, int depth = 0) {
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
  Files& files = call.files();
  auto& list = opened_as<WatchList>(call, call.arg<int>(0));
  const Description& watched = opened(call, fd);
  const auto* file = watched.as<WorldFile>();
  if ((file != nullptr && file->is_storage()) || watched.as<SelfEntry>() != nullptr) return -EPERM;
  if (watched.as<WatchList>() == &list) return -EINVAL;

  std::erase_if(list.watches, [&](const auto& entry) { return !files.find(entry.first.first); });
  const WatchList::Key key{files.descriptor(fd).description, fd};
  switch (operation) {
    case EPOLL_CTL_DEL: return list.watches.erase(key) > 0 ? 0 : -ENOENT;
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
  list.watches[key] = {.events = event.events, .data = event.data.u64};
  call.retry_waiting_calls();
  return 0;
}

void note_report(WatchList::Watch& watch, unsigned events, std::uint64_t transfers) {
  watch.reported = watch.transfers == transfers ? watch.reported | events : events;
  watch.transfers = transfers;
  watch.armed = (watch.events & EPOLLONESHOT) == 0;
}

Result wait(Call& call, std::optional<Duration> timeout) {
  const int most = call.arg<int>(2);
  if (most <= 0) return -EINVAL;
  auto& list = opened_as<WatchList>(call, call.arg<int>(0));
  Readiness readiness{call};
  readiness.want(opened(call, call.arg<int>(0)), EPOLLIN);

  int count = 0;
  auto next = list.watches.upper_bound(list.last_reported);
  for (std::size_t seen = 0; seen < list.watches.size() && count < most; ++seen, ++next) {
    if (next == list.watches.end()) next = list.watches.begin();
    auto& [key, watch] = *next;
    const unsigned events = readiness.news(key.first, watch);
    if (events == 0) continue;
    call.put(call.pointer(1) + count * sizeof(epoll_event),
             epoll_event{events, {.u64 = watch.data}});
    ++count;
    note_report(watch, events, readiness.transfers(*call.files().find(key.first)));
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
