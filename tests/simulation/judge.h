#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "simulation/plan.h"
#include "simulation/run.h"

namespace twinvm::simulation {

/// The guest's traffic with no fault, and with no engine but a loop.
std::vector<Traffic> plain_run(Dice& dice, ToyGuest& guest);

/// Holds what one host's engine says against the faults that it has had.
class Judge {
 public:
  Judge(const Plan& plan, Marks& marks, bool verbose, bool is_standby = false);
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  Faults::Tally tally;

  void observe(const Event& event);
  /// The engine may give up only on what nothing could have repaired.
  void excuse(std::string_view message);
  void tell(const std::string& line) const;

 private:
  const Plan& plan_;
  Marks& marks_;
  bool verbose_;
  bool is_standby_;
  unsigned streak_ = 0;  ///< Of rollbacks.
  unsigned landed_before_streak_ = 0;
};

}  // namespace twinvm::simulation
