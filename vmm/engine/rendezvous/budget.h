#pragma once

#include <functional>

#include "engine/rendezvous/probe.h"
#include "engine/replica/runner.h"

namespace twinvm {

/// The processor time that a replica may spend on a stretch that the leader has already run. One
/// that uses it up has diverged. Being wrong about that costs a rollback, so what makes an honest
/// replica slow is left out: waiting for a core, stalls of the host, page faults, and the probe.
class Budget {
 public:
  /// `patience` scales it: more on an emulated host, and after an overrun.
  Budget(Duration leader_time, unsigned patience);

  /// Runs for one slice at most, and no longer than `longest`. Throws a Divergence if nothing is
  /// left. If there is a probe, `probe_load` is asked afterwards what it did in that slice.
  cpu::Exit run(Runner& runner, Duration longest = Duration::max(),
                const std::function<ProbeLoad()>& probe_load = {});

  /// Runs to the next exit.
  cpu::Exit run_to_exit(Runner& runner);

  /// Allows no more than this in all, the probe's time included.
  void limit(Duration most) { most_ = most; }

  /// What is left, all in all.
  Duration allowance() const { return left_ + slack_; }

 private:
  unsigned patience_;
  Duration slice_;
  Duration left_;   ///< For the guest's own work.
  Duration slack_;  ///< After that, for anything.
  Duration most_ = Duration::max();
  std::optional<long> page_faults_;
};

}  // namespace twinvm
