#pragma once

#include <string>

#include "base/clock.h"

namespace twinvm::launch {

struct SoakOptions {
  std::string kernel;  ///< If empty, the host's own.
  Duration length = 45s;
};

/// `twinvm doctor --soak`: runs guests in lockstep with no fault injected, in every way that this
/// host can by itself, and describes the host. Fails if replicas differ, or if none could run.
int soak(const SoakOptions& options);

}  // namespace twinvm::launch
