#pragma once

#include <cstdint>
#include <span>

namespace twinvm::campaign {

/// The level of every interval.
constexpr double kConfidence = 0.95;

/// A value and its confidence interval.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;

  /// Half the interval's width.
  double margin() const { return (high - low) / 2; }
  Estimate operator*(double factor) const { return {value * factor, low * factor, high * factor}; }
};

/// The share of hits among independent trials, with Wilson's score interval. Without trials it may
/// be anything from 0 to 1.
Estimate wilson(std::uint64_t hits, std::uint64_t trials);

/// The sum of independent estimates. Their distances to each bound add in quadrature (the method of
/// variance estimates recovery), which keeps the lopsidedness of intervals near zero.
Estimate sum_of(std::span<const Estimate> parts);

}  // namespace twinvm::campaign
