#include "process/time/timers.h"

#include <sys/syscall.h>
#include <sys/time.h>

#include <climits>

#include "process/families.h"
#include "process/signals/delivery.h"
#include "process/time/clocks.h"

namespace twinvm::process {
namespace {

constexpr int kMostTimers = 4096;

/// Each signal costs several exits. Any faster, and the program would do nothing else.
constexpr Duration kShortestPeriod = 1ms;

struct Setting {
  Duration interval{};
  Duration left{};  ///< Zero for a timer that is not armed.
};

Setting setting_of(World& world, const Timer& timer) {
  if (timer.look == kNever) return {timer.interval};
  return {timer.interval, std::max<Duration>(timer.expiry - read_clock(world, timer.clock), 1us)};
}

/// Returns the previous setting.
Setting set(World& world, Timer& timer, Setting setting, bool absolute = false) {
  const Setting old = setting_of(world, timer);
  timer.interval = setting.interval;
  timer.look = kNever;
  timer.overruns = 0;
  if (setting.left == 0ns) return old;
  timer.expiry = saturated_sum(absolute ? 0ns : read_clock(world, timer.clock), setting.left);
  timer.look =
      std::min(next_look(world, timer.clock, timer.expiry).value_or(Instant{}), kNever - 1ns);
  return old;
}

void expire(Process& process, int id, Timer& timer, std::int64_t missed) {
  Thread* thread = timer.thread ? process.threads.find(*timer.thread) : nullptr;
  if (timer.signal.number() == 0 || (timer.thread && thread == nullptr)) return;
  Signal* waiting =
      (thread != nullptr ? thread->signals.pending : process.signals.pending).of_timer(id);
  if (waiting != nullptr) missed += waiting->info.si_overrun + std::int64_t{1};
  timer.overruns = static_cast<int>(std::min<std::int64_t>(missed, INT_MAX));
  Signal fresh = timer.signal;
  if (id >= 0) (waiting != nullptr ? *waiting : fresh).info.si_overrun = timer.overruns;
  if (waiting == nullptr) send(process, thread, fresh);
}

Timer& interval_timer(Call& call, int which) {
  constexpr std::array kSignalOf{SIGALRM, SIGVTALRM, SIGPROF};
  if (which < ITIMER_REAL || which > ITIMER_PROF) throw Refusal{EINVAL};
  const Timer fresh{.clock = which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID,
                    .signal = {kSignalOf.at(which), SI_KERNEL}};
  return call.process().timers.try_emplace(-1 - which, fresh).first->second;
}

Timer& posix_timer(Call& call) {
  const auto found = call.process().timers.find(call.arg<int>(0));
  if (found == call.process().timers.end() || found->first < 0) throw Refusal{EINVAL};
  return found->second;
}

itimerval to_itimerval(Setting s) { return {to_timeval(s.interval), to_timeval(s.left)}; }
itimerspec to_itimerspec(Setting s) { return {to_timespec(s.interval), to_timespec(s.left)}; }

Result sys_alarm(Call& call) {
  const Setting old = set(call.world(), interval_timer(call, ITIMER_REAL),
                          {.left = std::chrono::seconds{call.arg<unsigned>(0)}});
  return old.left == 0ns ? 0 : std::max<std::int64_t>(saturated_sum(old.left, 500ms) / 1s, 1);
}

Result sys_getitimer(Call& call) {
  const Timer& timer = interval_timer(call, call.arg<int>(0));
  call.put(call.pointer(1), to_itimerval(setting_of(call.world(), timer)));
  return 0;
}

Result sys_setitimer(Call& call) {
  const auto wish = call.arg(1) == 0 ? itimerval{} : call.get<itimerval>(call.pointer(1));
  const Setting old = set(call.world(), interval_timer(call, call.arg<int>(0)),
                          {checked_duration(wish.it_interval), checked_duration(wish.it_value)});
  put_if_wanted(call, 2, to_itimerval(old));
  return 0;
}

Result sys_timer_create(Call& call) {
  Timers& timers = call.process().timers;
  int id = 0;
  while (timers.contains(id)) ++id;
  if (id >= kMostTimers) return -EAGAIN;

  const auto event =
      call.arg(1) != 0 ? call.get<sigevent>(call.pointer(1)) : sigevent{.sigev_signo = SIGALRM};
  Timer timer{.clock = call.arg<clockid_t>(0)};
  read_clock(call.world(), timer.clock);
  if (event.sigev_notify != SIGEV_NONE) {
    if (!is_signal(event.sigev_signo)) return -EINVAL;
    timer.signal = {event.sigev_signo, SI_TIMER};
    timer.signal.info.si_timerid = id;
    timer.signal.info.si_int = id;
    if (call.arg(1) != 0) timer.signal.info.si_value = event.sigev_value;
  }
  if (event.sigev_notify == SIGEV_THREAD_ID) {
    timer.thread = event._sigev_un._tid;
    if (call.process().threads.find(event._sigev_un._tid) == nullptr) return -EINVAL;
  }
  call.put(call.pointer(2), id);
  timers[id] = timer;
  return 0;
}

Result sys_timer_settime(Call& call) {
  const auto wish = call.get<itimerspec>(call.pointer(2));
  const Setting old = set(call.world(), posix_timer(call),
                          {checked_duration(wish.it_interval), checked_duration(wish.it_value)},
                          (call.arg<int>(1) & TIMER_ABSTIME) != 0);
  put_if_wanted(call, 3, to_itimerspec(old));
  return 0;
}

Result sys_timer_gettime(Call& call) {
  call.put(call.pointer(1), to_itimerspec(setting_of(call.world(), posix_timer(call))));
  return 0;
}

Result sys_timer_getoverrun(Call& call) { return posix_timer(call).overruns; }

Result sys_timer_delete(Call& call) {
  posix_timer(call);
  call.process().timers.erase(call.arg<int>(0));
  return 0;
}

constexpr auto kTimerCalls = std::to_array<SystemCall>({
    {SYS_alarm, sys_alarm},
    {SYS_getitimer, sys_getitimer},
    {SYS_setitimer, sys_setitimer},
    {SYS_timer_create, sys_timer_create},
    {SYS_timer_settime, sys_timer_settime},
    {SYS_timer_gettime, sys_timer_gettime},
    {SYS_timer_getoverrun, sys_timer_getoverrun},
    {SYS_timer_delete, sys_timer_delete},
});

}  // namespace

void run_timers(Process& process, Instant now) {
  for (auto& [id, timer] : process.timers) {
    if (timer.look > now) continue;
    const Duration late = read_clock(process.world, timer.clock) - timer.expiry;
    if (late >= 0ns) {
      const std::int64_t missed = timer.interval == 0ns ? 0 : late / timer.interval;
      expire(process, id, timer, missed);
      timer.expiry = saturated_sum(timer.expiry + missed * timer.interval, timer.interval);
    }
    const bool over = late >= 0ns && timer.interval == 0ns;
    timer.look = over ? kNever
                      : std::max(next_look(process.world, timer.clock, timer.expiry).value_or(now),
                                 now + kShortestPeriod);
  }
}

SystemCalls timer_calls() { return kTimerCalls; }

}  // namespace twinvm::process
