#pragma once

#include "engine/lockstep/leader.h"

namespace twinvm {

/// Runs a third replica, which makes each step after the follower has confirmed it. When the
/// follower differs from the leader, the witness tries that step, and so casts the deciding vote:
///
/// - If it agrees with the leader, it takes the follower's place. The leader notices nothing.
/// - If not, it leads on from where it has got to. The follower goes back to the checkpoint and
///   checks it from there.
///
/// Either way two replicas reach the next checkpoint, and the third is repaired from that.
class Witness final : private Steps {
 public:
  struct Crew {
    Side& follower;
    /// Throws Log::Halted if the leader had found a divergence of its own.
    std::function<void()> stop_leader;
    /// Calls `prepare` on the follower's thread, and then runs the follower.
    std::function<void(std::function<void()> prepare)> start_follower;
    std::function<void()> nudge;
  };

  struct Result {
    std::optional<std::pair<Role, Divergence>> outvoted;
    std::optional<Ending> ending;  ///< If it has led.
  };

  /// All replicas must be at the checkpoint, and none running.
  Witness(Side& side, Shared& shared, Crew crew, Result& result)
      : side_(side),
        shared_(shared),
        crew_(std::move(crew)),
        result_(result),
        start_(shared.log.position()) {
    shared.trail.open(start_);
  }

  /// Throws a Divergence if there is no majority, or Log::Halted.
  void run();

 private:
  const Record* at(std::uint64_t position) override;
  bool trail();
  void vote(const Divergence& dispute);
  void take_lead(const Divergence& divergence);

  Side& side_;
  Shared& shared_;
  Crew crew_;
  Result& result_;
  std::uint64_t start_;
  std::uint64_t disputed_ = 0;  ///< The position of the record that the follower could not match.
  std::optional<Leader> leader_;
};

}  // namespace twinvm
