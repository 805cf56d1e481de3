#include "base/health/incident.h"

#include <fmt/core.h>

#include <array>

namespace twinvm::ras {

Part Part::core(unsigned number) { return {Kind::core, std::to_string(number)}; }

Part Part::page(std::string_view copy, PageNumber number) {
  return {Kind::page, fmt::format("{}:{:#x}", copy, address_of(number).value)};
}

std::string_view name_of(Severity severity) {
  constexpr std::array kNames{"corrected", "recoverable", "fatal"};
  return kNames.at(static_cast<std::size_t>(severity));
}

std::string_view name_of(Part::Kind kind) {
  constexpr std::array kNames{"core", "page", "device", "guest", "unknown", "buffer"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Action action) {
  constexpr std::array kNames{"logged",    "repaired", "outvoted",    "rolled_back",
                              "passed_on", "blocked",  "resubmitted", "reset",
                              "stopped",   "retired",  "drained",     "offline"};
  return kNames.at(static_cast<std::size_t>(action));
}

}  // namespace twinvm::ras
