#pragma once

#include <functional>

#include "replica/runner.h"

namespace twinvm {

/// The processor time that a replica may spend on a stretch that the leader has already run. One
/// that uses it up has diverged. Being wrong about that costs a rollback, so what makes an honest
/// replica slow is left out: waiting for a core, stalls of the host, page faults, and the probe.
class Budget {
 public:
  /// `patience` scales it: more on an emulated host, and after an overrun.
  Budget(Duration leader_time, unsigned patience);

  /// Runs for one slice at most, and no longer than `longest`. Throws a Divergence if nothing is
  /// left. `probe_runs` gives the probe's counter, if there is a probe.
  kvm::Exit run(Runner& runner, Duration longest = Duration::max(),
                const std::function<std::uint64_t()>& probe_runs = {});

  /// Runs to the next exit.
  kvm::Exit run_to_exit(Runner& runner);

 private:
  unsigned patience_;
  Duration slice_;
  Duration left_;
  std::uint64_t probe_runs_ = 0;
  std::optional<long> page_faults_;
};

}  // namespace twinvm
