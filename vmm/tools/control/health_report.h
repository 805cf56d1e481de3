#pragma once

#include "base/health/health.h"
#include "tools/control/report.h"

namespace twinvm::control {

/// The object of `ctl health`.
Json health_report(ras::Health& health);

/// The same and the run's counters, in Prometheus's text format.
std::string metrics(ras::Health& health, Mode mode);

}  // namespace twinvm::control
