#pragma once

#include "engine/checkpoint/capture.h"

namespace twinvm {

/// A guest as it was when it was last known to be well, for when it hangs. Both replicas of a pair
/// hang alike, so their own checkpoints are of no use then.
class Fallback {
 public:
  /// Copies what has changed. That is only a candidate until the guest shows a sign of life.
  void propose(const Still& still) {
    PageSums sums{still.replica.memory()};
    for (PageNumber page = 0; page < image_.page_count(); ++page)
      sums.set(page, image_.page(page).sum);
    candidate_sum_ = candidate_.emplace(capture(still, sums, pool_)).state.checksum();
  }

  /// False if there was no candidate.
  bool accept() {
    if (!candidate_) return false;
    image_.commit(*std::exchange(candidate_, std::nullopt), candidate_sum_, 0);
    image_.forget_before(1);
    return true;
  }

  void withdraw() { candidate_.reset(); }

  /// Puts a lone, stopped replica back to what was last accepted. False if that is damaged.
  bool restore(Replica& replica) {
    withdraw();
    for (PageNumber page = 0; page < image_.page_count(); ++page) {
      if (!image_.intact(page) && !image_.repair(page, {})) return false;
    }
    PageSums sums{replica.memory()};
    if (image_.state_is_intact()) twinvm::restore(replica, sums, image_);
    return image_.state_is_intact();
  }

 private:
  PagePool pool_;
  Image image_;
  std::optional<Snapshot> candidate_;
  Checksum candidate_sum_ = 0;  ///< Of its state.
};

}  // namespace twinvm
