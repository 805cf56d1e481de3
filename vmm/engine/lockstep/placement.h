#pragma once

#include "engine/lockstep/shared.h"

namespace twinvm {

/// Which host core each replica runs on. Cores beyond one for each are spare. No replica may be
/// running during these calls.
class Placement {
 public:
  Placement(std::vector<unsigned> cores, Shared& shared)
      : cores_(std::move(cores)), shared_(shared) {}

  void pin();
  /// Moves every replica to another core.
  void rotate();
  /// Tells of an error of the core that a replica is on. True if that has had too many, and is
  /// gone.
  bool blame(Role role, ras::Incident incident);

 private:
  std::vector<unsigned> cores_;
  Shared& shared_;
};

}  // namespace twinvm
