#pragma once

#include "engine/replica/worker.h"
#include "storage/replay/recording.h"
#include "tools/experiment/point.h"
#include "tools/symbols/symbol_map.h"

namespace twinvm::experiment {

/// When each record of a recording begins in the guest's time, and then when the last one ends.
std::vector<Duration> timeline_of(const std::deque<Record>& records);

struct Snapshots {
  /// The first is the start of the run. The others are spread evenly over its time, at random.
  std::vector<Point> points;
  std::vector<GuestMemory::Bank> banks;  ///< All that the run comes to use.
  SymbolMap::Fingerprints files;         ///< Those that names come from. Version 1 has none.
};

/// Replays a run, as often as it takes, and stops it by a timer for each point. A point is kept
/// whole, so it never has to be found again, and can be at any instruction.
Snapshots take_snapshots(const cpu::System& system, Guest& guest, replay::Recording& recording,
                         Worker& worker, unsigned wanted, unsigned patience);

}  // namespace twinvm::experiment
