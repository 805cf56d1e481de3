#pragma once

#include <chrono>
#include <ctime>

namespace twinvm {

using namespace std::chrono_literals;

/// The host's CLOCK_MONOTONIC.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::nanoseconds;

constexpr Instant kNever = Instant::max();

constexpr timespec to_timespec(Duration duration) {
  return {.tv_sec = duration / 1s, .tv_nsec = (duration % 1s).count()};
}

constexpr Duration to_duration(timespec time) {
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

constexpr double to_seconds(Duration duration) {
  return std::chrono::duration<double>{duration}.count();
}

}  // namespace twinvm
