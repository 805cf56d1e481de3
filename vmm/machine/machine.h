#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "machine/mode.h"
#include "replica/runner.h"
#include "replica/worker.h"
#include "telemetry/telemetry.h"
#include "world/host.h"

namespace twinvm {

/// A guest from its start to its end, in whichever mode is asked for.
class Machine {
 public:
  struct Settings {
    Mode mode = Mode::reliable;
    Duration interval = 100ms;
  };

  Machine(const kvm::System& system, Guest& guest, Host& host, Telemetry& telemetry,
          Disturbance& disturbance, Settings settings);

  Outcome run();

 private:
  Host& host_;
  Disturbance& disturbance_;
  Settings settings_;
  Replica leader_;
  std::deque<Worker> workers_;
};

}  // namespace twinvm
