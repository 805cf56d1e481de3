#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "base/health/telemetry.h"
#include "engine/machine/mode.h"

namespace twinvm::control {

using Json = nlohmann::ordered_json;

/// What a report says besides the statistics.
struct RunFacts {
  Mode mode = Mode::reliable;
  std::string host;
  std::uint64_t seed = 0;
  std::optional<int> exit_status;  ///< Unset while the guest runs.
  std::string message;
};

/// The object of --report and of `ctl status`.
Json report(const RunFacts& facts, const Telemetry& telemetry);

/// Its part about errors.
Json health_counts(const Statistics& statistics);

/// A line of --events.
Json to_json(const Event& event);

/// JSON text. Bytes that are not UTF-8, as in a file's name, become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

}  // namespace twinvm::control
