#pragma once

#include <optional>

#include "backends/cpu/registers.h"
#include "base/bytes.h"

namespace twinvm::pc {

/// What one instruction does.
struct Effect {
  cpu::Registers regs;
  std::optional<std::uint64_t> pushed;  ///< To be stored where RSP now points.
};

/// The effect of the instruction at the start of `code`, which has at least five bytes. This knows
/// only those that exception handlers begin with.
std::optional<Effect> effect_of(ByteView code, const cpu::Registers& regs);

}  // namespace twinvm::pc
