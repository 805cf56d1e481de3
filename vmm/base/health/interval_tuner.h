#pragma once

#include <algorithm>
#include <cmath>

#include "base/clock.h"

namespace twinvm::ras {

/// Finds the checkpoint interval that wastes least, after Young and Daly.
///
/// With an interval T, checkpoints that cost C waste C/T of the time. Faults that come every M and
/// lose k intervals each waste kT/M. The sum is least at T = sqrt(CM/k). Young's k is 1/2, for a
/// fault that is noticed at once. A missed rendezvous takes longer to notice, so k is measured too.
class IntervalTuner {
 public:
  static constexpr Duration kShortest = 2ms;
  static constexpr Duration kLongest = 1s;

  void on_checkpoint(Duration cost, Duration work) {
    cost_ += (to_seconds(cost) - cost_) * kNewestShare;
    work_ += to_seconds(work);
  }

  void on_fault(Duration lost, Duration interval) {
    constexpr double kLeastLoss = 0.5, kMostLoss = 5, kRemembered = 32;
    const double loss = std::clamp(to_seconds(lost) / to_seconds(interval), kLeastLoss, kMostLoss);
    loss_ += (loss - loss_) * kNewestShare;
    work_ += to_seconds(interval);
    if (++faults_ < kRemembered) return;
    faults_ /= 2;
    work_ /= 2;
  }

  Duration best() const {
    const std::chrono::duration<double> interval{std::sqrt(cost_ * (work_ / faults_) / loss_)};
    return std::clamp(std::chrono::duration_cast<Duration>(interval), kShortest, kLongest);
  }

 private:
  static constexpr double kNewestShare = 0.125;

  // Guesses, which soon fade.
  double cost_ = 2e-3;
  double loss_ = 2;
  double work_ = 0.25;
  double faults_ = 0.25;
};

}  // namespace twinvm::ras
