#pragma once

#include "process/call.h"

namespace twinvm::process {

/// A clock's reading. Throws Refusal{EINVAL} if there is no such clock. Every clock of processor
/// time shows that of the whole guest.
Duration read_clock(World& world, clockid_t clock);

inline Instant monotonic_now(World& world) { return Instant{read_clock(world, CLOCK_MONOTONIC)}; }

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
