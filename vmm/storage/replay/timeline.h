#pragma once

#include "engine/checkpoint/capture.h"

namespace twinvm::replay {

/// The checkpoints that a replay has passed, so that it can go back. Memory is bounded by thinning
/// them out: the further back, the further apart.
class Timeline {
 public:
  explicit Timeline(const Snapshot& first) : first_(first) {}

  std::size_t most_snapshots = 0;

  /// `snapshot` is the first since the newest one here, and `position` that of the step after it.
  void add(std::uint64_t position, Snapshot snapshot);
  /// Forgets the snapshots from `position` on. A `restore` must follow.
  void forget_from(std::uint64_t position);
  /// Puts a replica at the newest snapshot, and returns its position.
  std::uint64_t restore(Replica& replica, PageSums& sums) const;

 private:
  struct Entry {
    std::uint64_t position = 0;
    Snapshot snapshot;
  };

  void thin_out();

  const Snapshot& first_;
  std::vector<Entry> entries_;
};

}  // namespace twinvm::replay
