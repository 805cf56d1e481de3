#pragma once

#include <bit>
#include <cstdint>

#include "tools/experiment/traced/resident.h"

namespace twinvm::experiment {

/// Some steps of the running thread, as a campaign sees them.
struct Sight {
  bool admits(unsigned step) const { return (admitted >> step & 1) != 0; }
  /// How many of the steps before this one are admitted.
  unsigned admitted_before(unsigned step) const {
    if (all || admitted == 0) return all ? step : 0;
    return std::popcount(step < trace::Block::kMostSteps ? admitted & ((1ULL << step) - 1)
                                                         : admitted);
  }

  const trace::Passage& passage;
  Strand& strand;
  std::uint64_t admitted = 0;  ///< A bit for each step before which a fault may strike.
  bool all = false;
  Tick clock = 0;  ///< Counts the admitted steps before these.
};

/// Draws its conclusions from one pass through the golden run.
class Survey {
 public:
  virtual ~Survey() = default;

  virtual void see(const Sight& sight) = 0;

  /// The platform uses bytes of one page. It knows their address only if it gives their `owner`.
  virtual void served(const trace::Access& /*access*/, Resident* /*owner*/) {}
  /// It sets pages to zero.
  virtual void discarded(PhysicalAddress /*start*/, std::uint64_t /*size*/) {}
  /// It may have looked at any register of a thread, as for a signal or a fork.
  virtual void upset(Strand& /*strand*/) {}
  /// A thread is about to run, after an exit or a stop.
  virtual void resumed(Strand& /*strand*/) {}

  // As for a Listener.
  virtual void exiting(Strand& /*strand*/) {}
  virtual void checkpoint() {}
};

}  // namespace twinvm::experiment
