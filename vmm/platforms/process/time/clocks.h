#pragma once

#include "platforms/process/call.h"
#include "platforms/process/time/account.h"

namespace twinvm::process {

/// A clock's reading. Throws Refusal{EINVAL} if there is no such clock. Every clock of processor
/// time shows that of the whole monitor: see account.h.
Duration read_clock(World& world, clockid_t clock);

inline Instant monotonic_now(World& world) { return Instant{read_clock(world, CLOCK_MONOTONIC)}; }

/// The least wait for processor time. It may stand still, and then looking often would be all that
/// moves it.
constexpr Duration kProcessorTick = 4ms;

/// Throws Refusal{EOPNOTSUPP} for a clock that Linux has no timers for.
void check_clock_for_timers(Call& call, clockid_t clock);

/// The sum of two times that are not negative, or else the longest time there is.
constexpr Duration saturated_sum(Duration a, Duration b) {
  return b > Duration::max() - a ? Duration::max() : a + b;
}

constexpr Instant later_by(Instant start, Duration wait) {
  return Instant{saturated_sum(start.time_since_epoch(), wait)};
}

/// These saturate, and throw Refusal{EINVAL} for a malformed time.
Duration checked_duration(timespec time);
Duration checked_duration(timeval time);

constexpr timeval to_timeval(Duration duration) { return {duration / 1s, duration % 1s / 1us}; }

/// When to look again whether `clock` has reached `target`, or nothing if it has.
std::optional<Instant> next_look(World& world, clockid_t clock, Duration target);

}  // namespace twinvm::process
