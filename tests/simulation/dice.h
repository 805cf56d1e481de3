#pragma once

#include <cmath>
#include <initializer_list>
#include <random>

#include "base/clock.h"

namespace twinvm::simulation {

/// The one source of chance in a run.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  std::uint64_t bits() { return random_(); }
  std::uint64_t below(std::uint64_t limit) { return bits() % limit; }
  std::uint64_t between(std::uint64_t least, std::uint64_t most) {
    return least + below(most - least + 1);
  }
  bool chance(double probability) { return fraction() < probability; }
  Duration up_to(Duration most) { return Duration{below(most.count() + 1)}; }

  /// Every order of magnitude is as likely as another.
  Duration spread(Duration least, Duration most) {
    const double ratio = to_seconds(most) / to_seconds(least);
    return std::chrono::duration_cast<Duration>(least * std::pow(ratio, fraction()));
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  double fraction() { return std::ldexp(static_cast<double>(bits() >> 11), -53); }

  std::mt19937_64 random_;
};

}  // namespace twinvm::simulation
