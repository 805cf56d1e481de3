#pragma once

#include <array>
#include <numeric>

#include "tools/campaign/row.h"
#include "tools/campaign/statistics.h"

namespace twinvm::campaign {

/// How many experiments had each outcome.
class Tally {
 public:
  void add(Verdict verdict, std::uint64_t count = 1) {
    counts_.at(static_cast<std::size_t>(verdict)) += count;
  }
  /// It counts every fault there is, so its shares have no error.
  void make_exact() { exact_ = true; }

  void operator+=(const Tally& other) {
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  }

  std::uint64_t count(Verdict verdict) const {
    return counts_.at(static_cast<std::size_t>(verdict));
  }
  std::uint64_t total() const { return std::reduce(counts_.begin(), counts_.end()); }
  std::uint64_t unmasked() const { return total() - count(Verdict::masked); }
  std::uint64_t failures() const { return unmasked() - count(Verdict::recovered); }

  Estimate share(std::uint64_t part) const {
    const Estimate sampled = wilson(part, total());
    return exact_ ? Estimate{sampled.value, sampled.value, sampled.value} : sampled;
  }
  Estimate share(Verdict verdict) const { return share(count(verdict)); }

  /// That of the least certain share.
  double margin() const {
    double widest = share(failures()).margin();
    for (const std::uint64_t part : counts_) widest = std::max(widest, share(part).margin());
    return widest;
  }

 private:
  std::array<std::uint64_t, kVerdicts.size()> counts_{};
  bool exact_ = false;
};

}  // namespace twinvm::campaign
