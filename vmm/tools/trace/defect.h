#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "tools/trace/step.h"

namespace twinvm::trace {

/// Every instruction with this operation and class of result gets one bit of that wrong.
struct WrongResults {
  std::uint16_t operation = 0;
  ResultClass kind = ResultClass::integer;
  unsigned bit = 0;
};

/// A bit in a byte of RAM, or in a cell of a general or a vector register, that keeps its value.
struct StuckBit {
  std::variant<PhysicalAddress, cell::Number> byte;
  unsigned bit = 0;
  bool value = false;
};

/// A fault that lasts.
using Defect = std::variant<std::monostate, WrongResults, StuckBit>;

}  // namespace twinvm::trace
