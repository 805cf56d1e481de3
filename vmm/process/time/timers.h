#pragma once

#include <map>

#include "process/signals/signal.h"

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

  void serialize(auto& archive) {
    archive(clock, signal, thread, expiry, interval, look, overruns);
  }
};

/// POSIX timers by their ids, which count from 0, and below those the three of setitimer.
using Timers = std::map<int, Timer>;

/// Sends the signals of the timers that have expired.
void run_timers(Process& process, Instant now);

}  // namespace twinvm::process
