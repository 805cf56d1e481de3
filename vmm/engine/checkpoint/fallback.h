#pragma once

#include <optional>

#include "engine/checkpoint/still.h"

namespace twinvm {

/// A guest as it was when it was last known to be well, for when it hangs. Both replicas of a pair
/// hang alike, so their own checkpoints are of no use then.
class Fallback {
 public:
  /// Copies what has changed. That is only a candidate until the guest shows a sign of life.
  void propose(const Still& still);

  /// False if there was no candidate.
  bool accept();
  void withdraw() { candidate_.reset(); }

  /// Puts a lone, stopped replica back to what was last accepted. False if that is damaged.
  bool restore(Replica& replica);

 private:
  PagePool pool_;
  Image image_;
  std::optional<Snapshot> candidate_;
  Checksum candidate_sum_ = 0;  ///< Of its state.
};

}  // namespace twinvm
