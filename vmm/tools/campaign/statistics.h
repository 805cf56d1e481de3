#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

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

/// Ranks estimates that are in descending order, from 1. A rank begins only where every interval
/// before it lies above every interval from there on, so those that cannot be told apart share one.
/// An estimate of zero gets none, which is 0.
std::vector<unsigned> ranks_of(std::span<const Estimate> estimates);

/// Sets the `rank` of such items, and whether each is `tied` with another.
template <class Item>
void give_ranks(std::span<Item> items, const auto& estimate_of) {
  std::vector<Estimate> estimates;
  for (const Item& item : items) estimates.push_back(std::invoke(estimate_of, item));
  const std::vector<unsigned> ranks = ranks_of(estimates);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    items[i].rank = ranks[i];
    items[i].tied =
        ranks[i] != 0 && (ranks[i] != i + 1 || (i + 1 < ranks.size() && ranks[i + 1] == ranks[i]));
  }
}

}  // namespace twinvm::campaign
