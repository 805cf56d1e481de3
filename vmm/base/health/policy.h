#pragma once

#include "base/health/incident.h"

namespace twinvm::ras {

/// The one place that decides what an error means for its part and for the run.
struct Policy {
  enum class Response { carry_on, remove_part, stop };

  /// Faults that strike anywhere, as radiation does, are spread over the cores. So a core's
  /// threshold rises by this much for each error of the next worst.
  static constexpr double kPeerWeight = 3;

  // The recent errors at which a part is taken out of service. 0 means never.
  unsigned core_threshold = 10;
  unsigned page_threshold = 3;
  unsigned device_threshold = 5;

  /// `recent` counts this error too. `peer` is the most that another core has.
  constexpr Response respond(Severity severity, Part::Kind kind, double recent, double peer) const {
    constexpr double kFadedSince = 0.5;
    if (severity == Severity::fatal) return Response::stop;
    const unsigned threshold = kind == Part::Kind::core     ? core_threshold
                               : kind == Part::Kind::page   ? page_threshold
                               : kind == Part::Kind::device ? device_threshold
                                                            : 0;
    const double allowance = kind == Part::Kind::core ? kPeerWeight * peer : 0;
    const bool over = threshold != 0 && recent + kFadedSince >= threshold + allowance;
    return over ? Response::remove_part : Response::carry_on;
  }
};

}  // namespace twinvm::ras
