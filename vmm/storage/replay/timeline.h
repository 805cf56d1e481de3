#pragma once

#include <vector>

#include "engine/lockstep/player.h"
#include "storage/replay/recording.h"

namespace twinvm::replay {

/// The checkpoints that a replay has passed, so that it can go back. Memory is bounded by thinning
/// them out: the further back, the further apart.
class Timeline {
 public:
  /// The player must be at `first`, and outlive this.
  Timeline(const Snapshot& first, Replica& replica, PageSums& sums, Player& player,
           std::size_t most_snapshots);

  /// The player has just taken this snapshot, the first since the newest one here.
  void add(Snapshot snapshot);

  /// Goes back to the newest snapshot that is not after `position`, and forgets the later ones.
  void rewind(std::uint64_t position);

  /// Forgets the snapshots from `position` on. A `rewind` must follow.
  void forget_from(std::uint64_t position);

 private:
  struct Entry {
    std::uint64_t position = 0;
    Snapshot snapshot;
  };

  void thin_out();
  void restore_newest();

  const Snapshot& first_;
  Replica& replica_;
  PageSums& sums_;
  Player& player_;
  std::size_t most_snapshots_;
  std::vector<Entry> entries_;
};

}  // namespace twinvm::replay
