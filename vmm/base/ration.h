#pragma once

#include <algorithm>

#include "base/clock.h"

namespace twinvm {

/// Allows something once in a period on average, and `burst` times at once. It reads no clock.
class Ration {
 public:
  constexpr Ration(Duration period, unsigned burst) : period_(period), credit_(period * burst) {}

  constexpr bool take(Duration now) {
    const Duration paid_until = std::max(paid_until_, now) + period_;
    if (paid_until > now + credit_) return false;
    paid_until_ = paid_until;
    return true;
  }

  /// From when `take` succeeds again.
  constexpr Duration next() const { return paid_until_ + period_ - credit_; }

  void serialize(auto& archive) { archive(paid_until_); }

 private:
  Duration period_;
  Duration credit_;
  Duration paid_until_{};
};

}  // namespace twinvm
