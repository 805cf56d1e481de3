#pragma once

#include <atomic>

namespace twinvm {

/// What a pair is doing.
enum class Phase {
  resting,     ///< Every replica stands at the last checkpoint.
  running,     ///< The leader leads, and the follower checks it.
  regrouping,  ///< One of three is out. The others go on to a checkpoint, to repair it from.
  overruling,  ///< The witness is stopping the leader, to take its place.
  parting,     ///< The leader has been verified for the last time, and runs on alone.
  halted,      ///< Replicas differ, and their threads are stopping.
  recovering,  ///< Recovery has everything to itself.
  abandoned,   ///< The run is over, wherever the replicas stand.
};

constexpr bool may_follow(Phase from, Phase to) {
  using enum Phase;
  switch (to) {
    case resting: return from != halted && from != overruling && from != abandoned;
    case running: return from == resting || from == recovering;
    case regrouping: return from == running || from == overruling;
    case overruling: return from == regrouping;
    case parting: return from == running || from == regrouping;
    case halted: return from == running || from == regrouping || from == overruling;
    case recovering: return from == halted || from == resting;
    case abandoned: return true;
  }
  return false;
}

/// A pair's phase. Any thread may move it on, and the one that succeeds has decided the matter.
class Phases {
 public:
  /// Thrown at a replica's thread, from wherever it waits or runs the guest.
  struct Stop {};

  Phase now() const { return phase_; }

  bool move(Phase to) {
    Phase from = phase_;
    while (may_follow(from, to) && !phase_.compare_exchange_weak(from, to)) continue;
    return may_follow(from, to);
  }

  /// Throws Stop unless replicas are to run.
  void check() const {
    using enum Phase;
    const Phase at = phase_;
    if (at == resting || at == overruling || at == halted || at == abandoned) throw Stop{};
  }

 private:
  std::atomic<Phase> phase_ = Phase::resting;
};

}  // namespace twinvm
