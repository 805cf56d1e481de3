#pragma once

#include "backends/cpu/vcpu.h"

namespace twinvm::cpu {

/// Sets up the least that runs 64-bit code at a ring: flat segments, paging and SSE. There is no
/// descriptor table, so any exception is a triple fault.
void enter_long_mode(Vcpu& vcpu, std::uint8_t ring, PhysicalAddress page_tables);

}  // namespace twinvm::cpu
