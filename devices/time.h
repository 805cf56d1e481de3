#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.h"

namespace twinvm::devices {

/// Time since the guest started. It never runs backwards.
using GuestTime = Duration;
/// Time since the start of 1970, UTC.
using WallTime = Duration;

constexpr Duration kNoDeadline = Duration::max();

/// A repeating timer asks for attention no more often than this, whatever the guest programs.
constexpr Duration kShortestPeriod = 100us;

/// Converts between time and the ticks of an oscillator of at most 1 GHz, without drift.
struct Frequency {
  static constexpr std::uint64_t kSecond = Duration{1s}.count();

  std::uint64_t hertz;

  /// The whole ticks in `time`.
  constexpr std::uint64_t ticks_in(Duration time) const {
    const std::uint64_t count = std::max(time, Duration::zero()).count();
    return count / kSecond * hertz + count % kSecond * hertz / kSecond;
  }

  /// The shortest time that holds `ticks`.
  constexpr Duration time_of(std::uint64_t ticks) const {
    return Duration{ticks / hertz * kSecond + (ticks % hertz * kSecond + hertz - 1) / hertz};
  }
};

}  // namespace twinvm::devices
