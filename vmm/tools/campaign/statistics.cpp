#include "tools/campaign/statistics.h"

#include <algorithm>
#include <cmath>

namespace twinvm::campaign {

Estimate wilson(std::uint64_t hits, std::uint64_t trials) {
  constexpr double kZ = 1.959963984540054;  // The normal quantile for kConfidence.
  if (trials == 0) return {0, 0, 1};
  const auto n = static_cast<double>(trials);
  const double share = static_cast<double>(hits) / n;
  const double shrink = 1 + kZ * kZ / n;
  const double centre = (share + kZ * kZ / (2 * n)) / shrink;
  const double reach = kZ * std::sqrt(share * (1 - share) / n + kZ * kZ / (4 * n * n)) / shrink;
  return {share, hits == 0 ? 0 : centre - reach, hits == trials ? 1 : centre + reach};
}

Estimate sum_of(std::span<const Estimate> parts) {
  double value = 0;
  double below = 0;
  double above = 0;
  for (const Estimate& part : parts) {
    value += part.value;
    below = std::hypot(below, part.value - part.low);
    above = std::hypot(above, part.high - part.value);
  }
  return {value, value - below, value + above};
}

std::vector<unsigned> ranks_of(std::span<const Estimate> estimates) {
  const std::size_t count = std::ranges::find(estimates, 0, &Estimate::value) - estimates.begin();
  std::vector<double> highest_from(count + 1);
  for (std::size_t i = count; i-- > 0;)
    highest_from[i] = std::max(highest_from[i + 1], estimates[i].high);
  std::vector<unsigned> ranks(estimates.size());
  double lowest = INFINITY;
  for (std::size_t i = 0; i < count; lowest = std::min(lowest, estimates[i++].low)) {
    ranks[i] = lowest > highest_from[i] ? i + 1 : ranks[i - 1];
  }
  return ranks;
}

}  // namespace twinvm::campaign
