#include <sys/syscall.h>
#include <sys/time.h>

#include "platforms/process/families.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kMostTimers = 4096;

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

itimerval to_itimerval(TimerSetting s) { return {to_timeval(s.interval), to_timeval(s.left)}; }
itimerspec to_itimerspec(TimerSetting s) { return {to_timespec(s.interval), to_timespec(s.left)}; }

Result sys_alarm(Call& call) {
  const TimerSetting old = set_timer(call.process(), interval_timer(call, ITIMER_REAL),
                                     {.left = std::chrono::seconds{call.arg<unsigned>(0)}});
  return old.left == 0ns ? 0 : std::max<std::int64_t>(saturated_sum(old.left, 500ms) / 1s, 1);
}

Result sys_getitimer(Call& call) {
  const Timer& timer = interval_timer(call, call.arg<int>(0));
  call.put(call.pointer(1), to_itimerval(setting_of(call.process(), timer)));
  return 0;
}

Result sys_setitimer(Call& call) {
  const auto wish = call.arg(1) == 0 ? itimerval{} : call.get<itimerval>(call.pointer(1));
  const TimerSetting old =
      set_timer(call.process(), interval_timer(call, call.arg<int>(0)),
                {checked_duration(wish.it_interval), checked_duration(wish.it_value)});
  put_if_wanted(call, 2, to_itimerval(old));
  return 0;
}

Result sys_timer_create(Call& call) {
  Timers& timers = call.process().timers;
  int id = 0;
  while (timers.contains(id)) ++id;
  if (id >= kMostTimers) return call.unsupported("more than 4096 timers", EAGAIN);

  const auto event =
      call.arg(1) != 0 ? call.get<sigevent>(call.pointer(1)) : sigevent{.sigev_signo = SIGALRM};
  Timer timer{.clock = resolve_clock(call, call.arg<clockid_t>(0))};
  check_clock_for_timers(call, timer.clock);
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
  const TimerSetting old =
      set_timer(call.process(), posix_timer(call),
                {checked_duration(wish.it_interval), checked_duration(wish.it_value)},
                (call.arg<int>(1) & TIMER_ABSTIME) != 0);
  put_if_wanted(call, 3, to_itimerspec(old));
  return 0;
}

Result sys_timer_gettime(Call& call) {
  call.put(call.pointer(1), to_itimerspec(setting_of(call.process(), posix_timer(call))));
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

SystemCalls timer_calls() { return kTimerCalls; }

}  // namespace twinvm::process
