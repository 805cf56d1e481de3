// Pipes, eventfds, signalfds and timerfds, all of which live in platform state.

#include <linux/capability.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/signals/signal.h"

namespace twinvm::process {
namespace {

/// A century is for ever, and sums of a few cannot overflow.
constexpr Duration kLongestTime = std::chrono::years{100};

Result make_pipe(Call& call, int flags) {
  if ((flags & O_DIRECT) != 0) return call.unsupported("a pipe for packets", EINVAL);
  only(O_CLOEXEC | O_NONBLOCK, flags);
  announce_pair(call, call.pointer(0));
  const PipeEnd end = call.open_files().make_pipe();
  install(call, end, O_RDONLY | flags);
  install(call, end, O_WRONLY | flags);
  return 0;
}

Result make_counter(Call& call, int flags) {
  only(EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE, flags);
  const Counter counter{call.arg<unsigned>(0), (flags & EFD_SEMAPHORE) != 0};
  return install(call, counter, O_RDWR | (flags & ~EFD_SEMAPHORE));
}

Result watch_signals(Call& call, int flags) {
  only(SFD_CLOEXEC | SFD_NONBLOCK, flags);
  if (call.arg(2) != sizeof(SignalSet)) return -EINVAL;
  const SignalSource source{call.get<SignalSet>(call.pointer(1)) & ~kUnblockable};
  const int fd = call.arg<int>(0);
  if (fd == -1) return install(call, source, O_RDWR | flags);
  opened_as<SignalSource>(call, fd) = source;
  call.notify(opened(call, fd).id);
  return fd;
}

Result sys_timerfd_create(Call& call) {
  const auto clock = call.arg<clockid_t>(0);
  if ((clock == CLOCK_REALTIME_ALARM || clock == CLOCK_BOOTTIME_ALARM) && !call.in_version_1()) {
    return privileged(call, CAP_WAKE_ALARM, "a timer that wakes the host");
  }
  if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME)
    return -EINVAL;
  return install(call, Ticker{clock}, O_RDWR | only(TFD_CLOEXEC | TFD_NONBLOCK, call.arg<int>(1)));
}

itimerspec setting_of(const Ticker& ticker, Instant now) {
  Duration left{};
  if (ticker.next > now) {
    if (ticker.next != kNever) left = ticker.next - now;
  } else if (ticker.interval > Duration::zero()) {
    left = ticker.interval - (now - ticker.next) % ticker.interval;
  }
  return {.it_interval = to_timespec(ticker.interval), .it_value = to_timespec(left)};
}

Result sys_timerfd_gettime(Call& call) {
  call.put(call.pointer(1), setting_of(opened_as<Ticker>(call, call.arg<int>(0)), call.now()));
  return 0;
}

Result sys_timerfd_settime(Call& call) {
  const int flags = only(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, call.arg<int>(1));
  const auto field = [&](std::size_t offset) {
    return std::min(call.timeout_at(call.pointer(2) + offset), kLongestTime);
  };
  const Duration interval = field(offsetof(itimerspec, it_interval));
  const Duration value = field(offsetof(itimerspec, it_value));
  auto& ticker = opened_as<Ticker>(call, call.arg<int>(0));
  const Instant now = call.now();
  if (call.arg(3) != 0) call.put(call.pointer(3), setting_of(ticker, now));

  Duration origin{};
  if ((flags & TFD_TIMER_ABSTIME) != 0) {
    origin = Duration{call.world().call({.op = Op::clock, .args = {ticker.clock}}).result};
  }
  ticker.next = value == Duration::zero() ? kNever : now + (value - origin);
  ticker.interval = interval;
  ++opened(call, call.arg<int>(0)).transfers;
  call.notify(opened(call, call.arg<int>(0)).id);
  return 0;
}

constexpr auto kEventCalls = std::to_array<SystemCall>({
    {SYS_pipe, [](Call& c) { return make_pipe(c, 0); }},
    {SYS_pipe2, [](Call& c) { return make_pipe(c, c.arg<int>(1)); }},
    {SYS_eventfd, [](Call& c) { return make_counter(c, 0); }},
    {SYS_eventfd2, [](Call& c) { return make_counter(c, c.arg<int>(1)); }},
    {SYS_signalfd, [](Call& c) { return watch_signals(c, 0); }},
    {SYS_signalfd4, [](Call& c) { return watch_signals(c, c.arg<int>(3)); }},
    {SYS_timerfd_create, sys_timerfd_create},
    {SYS_timerfd_gettime, sys_timerfd_gettime},
    {SYS_timerfd_settime, sys_timerfd_settime},
});

}  // namespace

SystemCalls event_calls() { return kEventCalls; }

}  // namespace twinvm::process
