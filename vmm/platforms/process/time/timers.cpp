#include "platforms/process/time/timers.h"

#include <climits>

#include "platforms/process/families.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/time/clocks.h"

namespace twinvm::process {
namespace {

/// Each signal costs several exits. Any faster, and the program would do nothing else.
constexpr Duration kShortestPeriod = 1ms;

/// The ids of the platform's own timers.
enum : int { kParentWatch = -4, kSoftTimeLimit = -5, kHardTimeLimit = -6 };

bool is_accounted(const Process& process, const Timer& timer) {
  return process.version != 1 && counts_processor_time(timer.clock);
}

/// The soonest that a timer of processor time can expire with the threads that run now.
void plan_look(Process& process, Timer& timer, Duration least) {
  const std::int64_t speed = speed_of(process, timer.clock);
  timer.stalled = speed == 0;
  timer.look = kNever;
  if (timer.stalled) return;
  const Duration left = (timer.expiry - read_clock(process, timer.clock)) / speed;
  timer.look =
      std::min(later_by(monotonic_now(process.world), std::max(left, least)), kNever - 1ns);
}

void expire(Process& process, int id, Timer& timer, std::int64_t missed) {
  if (id == kParentWatch) {
    if (parent_of(process) == process.facts.parent) return;
    timer.interval = 0ns;
  }
  Thread* thread = timer.thread ? process.threads.find(*timer.thread) : nullptr;
  if (timer.signal.number() == 0 || (timer.thread && thread == nullptr)) return;
  Signal* waiting =
      (thread != nullptr ? thread->signals.pending : process.signals.pending).of_timer(id);
  if (waiting != nullptr) missed += waiting->info.si_overrun + std::int64_t{1};
  timer.overruns = static_cast<int>(std::min<std::int64_t>(missed, INT_MAX));
  Signal fresh = timer.signal;
  if (id >= 0) (waiting != nullptr ? *waiting : fresh).info.si_overrun = timer.overruns;
  if (waiting != nullptr) return;
  if (thread == nullptr && is_accounted(process, timer)) {
    const Thread* user = is_thread_clock(timer.clock) ? owner_of_clock(process, timer.clock)
                                                      : pick_for_sample(process, fresh.number());
    if (user != nullptr) fresh.taker = user->id;
  }
  send(process, thread, fresh);
}

void run_timers_of(Process& process, Instant now) {
  for (auto& [id, timer] : process.timers) {
    if (timer.look > now) continue;
    // As on Linux, only a running thread notices that its time is up, so no sleep is cut short.
    if (is_accounted(process, timer) && speed_of(process, timer.clock) == 0) {
      plan_look(process, timer, 0ns);
      continue;
    }
    const Duration late = read_clock(process, timer.clock) - timer.expiry;
    if (late >= 0ns) {
      const std::int64_t missed = timer.interval == 0ns ? 0 : late / timer.interval;
      expire(process, id, timer, missed);
      timer.expiry = saturated_sum(timer.expiry + missed * timer.interval, timer.interval);
    }
    if (late >= 0ns && timer.interval == 0ns) {
      timer.look = kNever;
    } else if (is_accounted(process, timer)) {
      plan_look(process, timer, kProcessorTick);
    } else {
      timer.look = std::max(next_look(process.world, timer.clock, timer.expiry).value_or(now),
                            now + kShortestPeriod);
    }
  }
}

}  // namespace

TimerSetting setting_of(Process& process, const Timer& timer) {
  if (!timer.armed()) return {timer.interval};
  return {timer.interval, std::max<Duration>(timer.expiry - read_clock(process, timer.clock), 1us)};
}

TimerSetting set_timer(Process& process, Timer& timer, TimerSetting setting, bool absolute) {
  const TimerSetting old = setting_of(process, timer);
  timer.interval = setting.interval;
  timer.look = kNever;
  timer.stalled = false;
  timer.overruns = 0;
  if (setting.left == 0ns) return old;
  process.tree.timed.insert(process.id());
  timer.expiry = saturated_sum(absolute ? 0ns : read_clock(process, timer.clock), setting.left);
  if (is_accounted(process, timer)) {
    plan_look(process, timer, 0ns);
  } else {
    const auto look = next_look(process.world, timer.clock, timer.expiry);
    timer.look = std::min(look.value_or(Instant{}), kNever - 1ns);
  }
  return old;
}

void run_timers(ProcessTree& tree, Instant now) {
  for (const int id : tree.timed) run_timers_of(*tree.processes.at(id), now);
  if (tree.version == 1) return;
  std::erase_if(tree.timed, [&](int id) {
    return std::ranges::none_of(tree.processes.at(id)->timers,
                                [](const auto& entry) { return entry.second.armed(); });
  });
}

Instant next_timer(const ProcessTree& tree) {
  Instant next = kNever;
  for (const int process : tree.timed) {
    for (const auto& [id, timer] : tree.processes.at(process)->timers)
      next = std::min(next, timer.look);
  }
  return next;
}

void heed_running_threads(ProcessTree& tree) {
  for (const int timed : tree.timed) {
    Process& process = *tree.processes.at(timed);
    for (auto& [id, timer] : process.timers) {
      if (timer.armed() && is_accounted(process, timer)) plan_look(process, timer, 0ns);
    }
  }
}

void limit_processor_time(Process& process, const rlimit& limit) {
  const auto arm = [&](int id, int signal, rlim_t seconds) {
    process.timers.erase(id);
    if (seconds > INT_MAX) return;
    Timer& timer = process.timers[id] = {CLOCK_PROCESS_CPUTIME_ID, {signal, SI_KERNEL}};
    set_timer(process, timer, {1s, std::max<Duration>(std::chrono::seconds{seconds}, 1ns)}, true);
  };
  arm(kSoftTimeLimit, SIGXCPU, limit.rlim_cur < limit.rlim_max ? limit.rlim_cur : RLIM_INFINITY);
  arm(kHardTimeLimit, SIGKILL, limit.rlim_max);
}

void watch_parent(Process& process, int signal) {
  constexpr Duration kPeriod = 100ms;
  process.timers.erase(kParentWatch);
  process.facts.parent = parent_of(process);
  if (signal == 0) return;
  Timer& timer = process.timers[kParentWatch] = {.signal = {signal, SI_USER}};
  set_timer(process, timer, {kPeriod, kPeriod});
}

}  // namespace twinvm::process
