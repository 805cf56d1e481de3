#pragma once

#include "simulation/plan.h"
#include "simulation/run.h"

namespace twinvm::simulation {

/// Runs a guest on a primary with a standby, until both have ended. Returns how many faults landed.
unsigned run_with_standby(Dice& dice, const Plan& plan, Marks& marks, bool verbose);

}  // namespace twinvm::simulation
