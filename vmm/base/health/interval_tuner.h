#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/clock.h"

namespace twinvm::ras {

/// Finds the checkpoint interval that wastes least under faults, after Young and Daly.
///
/// With an interval T, checkpoints that cost C waste C/T of the time. Faults that come every M and
/// lose k intervals each waste kT/M. The sum is least at T = sqrt(CM/k). Young's k is 1/2, for a
/// fault that is noticed at once. A missed rendezvous takes longer to notice, so k is measured too.
class IntervalTuner {
 public:
  static constexpr Duration kShortest = 2ms;

  void on_checkpoint(Duration work) { work_ += to_seconds(work); }

  void on_fault(Duration lost, Duration interval) {
    constexpr double kLeastLoss = 0.5, kMostLoss = 5, kRemembered = 32, kNewestShare = 0.125;
    const double loss = std::clamp(to_seconds(lost) / to_seconds(interval), kLeastLoss, kMostLoss);
    loss_ += (loss - loss_) * kNewestShare;
    work_ += to_seconds(std::min(lost, interval));
    faults_ += 1;
    if (faults_ < kRemembered) return;
    faults_ = faults_ / 2;
    work_ = work_ / 2;
  }

  /// Any thread may ask. It is unbounded until there has been a fault.
  Duration best(Duration cost) const {
    // One fault says little about the next.
    constexpr double kDoubted = 0.75;
    if (faults_ == 0) return Duration::max();
    const std::chrono::duration<double> interval{
        std::sqrt(to_seconds(cost) * work_ / (faults_ - kDoubted) / loss_)};
    return std::max(std::chrono::duration_cast<Duration>(interval), kShortest);
  }

 private:
  std::atomic<double> loss_ = 1;
  std::atomic<double> work_ = 0;
  std::atomic<double> faults_ = 0;
};

}  // namespace twinvm::ras
