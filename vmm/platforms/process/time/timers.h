#pragma once

#include <sys/resource.h>

#include <map>

#include "platforms/process/signals/signal.h"

namespace twinvm::process {

/// An interval timer or a POSIX timer.
struct Timer {
  clockid_t clock = CLOCK_MONOTONIC;
  Signal signal;  ///< Its number is 0 for a timer that sends none.
  std::optional<int> thread;
  Duration expiry{};  ///< On its own clock.
  Duration interval{};
  Instant look = kNever;  ///< When to see whether it has expired. Never, if it is not armed.
  int overruns = 0;
  bool stalled = false;  ///< It is armed all the same, but no thread that drives its clock runs.

  bool armed() const { return look != kNever || stalled; }

  void serialize(auto& archive) {
    archive(clock, signal, thread, expiry, interval, look, overruns);
    since(2, archive, stalled);
  }
};

/// POSIX timers by their ids, which count from 0, and below those the three of setitimer and the
/// platform's own.
using Timers = std::map<int, Timer>;

struct TimerSetting {
  Duration interval{};
  Duration left{};  ///< Zero for a timer that is not armed.
};

TimerSetting setting_of(Process& process, const Timer& timer);

/// Returns the previous setting.
TimerSetting set_timer(Process& process, Timer& timer, TimerSetting setting, bool absolute = false);

/// Sends the signals of the timers that have expired.
void run_timers(ProcessTree& tree, Instant now);
/// When that is next due.
Instant next_timer(const ProcessTree& tree);

/// Tells the timers of processor time that other threads are running now.
void heed_running_threads(ProcessTree& tree);

/// Enforces RLIMIT_CPU.
void limit_processor_time(Process& process, const rlimit& limit);

/// Sends a signal when the parent of the first process ends. 0 stands for none.
void watch_parent(Process& process, int signal);

}  // namespace twinvm::process
