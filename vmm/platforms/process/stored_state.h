#pragma once

// What the instructions that store x87 and vector state put into a program's memory, without
// whatever the processor would add at its own discretion.

#include "backends/x86/revealing.h"
#include "platforms/process/tree.h"

namespace twinvm::process {

/// Does to memory and to a processor what one of them would. False if it would fault.
[[nodiscard]] bool store_state(Process& process, unsigned cpu, x86::Revealing::Kind kind,
                               VirtualAddress address);

}  // namespace twinvm::process
