#pragma once

#include "backends/cpu/registers.h"
#include "guest/twinvm.h"
#include "world/world.h"

namespace twinvm {

/// Answers an RDTSC that is a request made through guest/twinvm.h. Leaves any other alone.
inline void answer_guest_request(cpu::Registers& regs, World& world) {
  const auto mode = static_cast<std::uint8_t>(regs.rcx);
  if (regs.rcx != (TWINVM_REQUEST_MARK | mode)) return;
  regs.rcx = TWINVM_ANSWER_MARK | world.call({.op = Op::mode, .args = {mode}}).result;
}

}  // namespace twinvm
