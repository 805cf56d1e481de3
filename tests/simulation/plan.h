#pragma once

#include <optional>
#include "engine/machine/machine.h"
#include "simulation/faults.h"
#include "simulation/scheduler.h"
#include "simulation/troubles.h"

namespace twinvm::simulation {

/// All that a seed decides before its run begins. Most troubles are left out of any one run, so
/// that the others get further.
struct Plan {
  explicit Plan(Dice& dice);

  Scheduler::Temper host;
  ToySystem::Speed speed;
  unsigned slowness = 1;  ///< Of the second core, now and then.
  ToyWorld::Temper world;
  Faults::Plan faults;
  bool unstable = false;
  Duration tick{};
  Machine::Settings machine;

  // What the user does.
  Duration between_orders{};
  bool switches = false;
  bool pauses = false;
  bool saves = false;
  unsigned crashes = 0;
  bool records = false;
  bool terminates = false;

  /// With this, the run is on two hosts.
  std::optional<StandbyPlan> standby;

  bool has_faults() const {
    return faults.count != 0 || faults.bad_core != Faults::BadCore::none || unstable;
  }
};

}  // namespace twinvm::simulation
