#pragma once

#include "base/health/health.h"
#include "engine/replica/platform.h"
#include "world/host_world.h"

namespace twinvm::cli {

/// Runs a guest, and tells `health` of damage to the guest data that the monitor keeps meanwhile.
Outcome watching_buffers(HostWorld& host, ras::Health& health, const std::function<Outcome()>& run);

}  // namespace twinvm::cli
