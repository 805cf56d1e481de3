#pragma once

#include <span>

#include "backends/x86/decoder.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {

/// Whether the instructions that a processor is about to run seem to read code as data, as a
/// program does that checks itself. They would see a probe's jump there. No x86 page can be run but
/// not read, so this has to go by where their addresses point.
bool seems_to_read_code(std::span<const x86::Instruction> ahead, cpu::Registers regs,
                        const VirtualMemory& memory);

}  // namespace twinvm
