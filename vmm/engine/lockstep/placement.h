#pragma once

#include "engine/lockstep/shared.h"

namespace twinvm {

/// Which host core each replica runs on. Cores beyond one for each are spare.
class Placement {
 public:
  Placement(std::vector<Side*> sides, std::vector<unsigned> cores, Shared& shared)
      : sides_(std::move(sides)), cores_(std::move(cores)), shared_(shared) {}

  void pin();

  /// Moves every replica to another core.
  void rotate();

  /// Tells of an error of the core that a replica is on, and drains a core that has had too many.
  /// No replica may be running.
  void blame(const Side& side, ras::Incident incident);

 private:
  std::vector<Side*> sides_;
  std::vector<unsigned> cores_;
  Shared& shared_;
};

}  // namespace twinvm
