#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "tools/control/report.h"

namespace twinvm::control {

/// The files of --report and --events. They are opened at once, so that a bad path costs no run.
class RunFiles {
 public:
  /// An empty path means no such file. A `resumed` guest's events are added to those that are
  /// there.
  RunFiles(Telemetry& telemetry, std::string report_path, std::string events_path,
           bool resumed = false);

  /// Writes the report. Throws an Error if that, or an earlier event, could not be written.
  void finish(const RunFacts& facts);

 private:
  void write_event(const Event& event);

  Telemetry& telemetry_;
  std::string report_path_;
  std::string events_path_;
  Fd report_;
  Fd events_;
  std::optional<Error> lost_event_;
  std::optional<Telemetry::Subscription> subscription_;
};

}  // namespace twinvm::control
