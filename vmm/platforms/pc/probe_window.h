#pragma once

#include <span>

#include "engine/replica/platform.h"
#include "platforms/pc/loader/kernel.h"

namespace twinvm::pc {

/// Finds an empty entry in the page directory that maps `site`, or failing that in a neighbouring
/// one. It is as far as can be from those in use, so that the guest is unlikely to look at it.
std::optional<ProbeWindow> find_probe_window(const GuestMemory& memory,
                                             const cpu::SpecialRegisters& special,
                                             VirtualAddress site);

/// Whether a processor is in one of these functions, or in something that they have called. It goes
/// by what is on the stack, so it may say yes in error.
bool is_within(std::span<const CodeRange> functions, const GuestMemory& memory,
               const cpu::Vcpu& vcpu);

}  // namespace twinvm::pc
