#pragma once

#include "replica/platform.h"

namespace twinvm::pc {

/// Finds an empty entry in the page directory that maps `site`, or failing that in a neighbouring
/// one. It is as far as can be from those in use, so that the guest is unlikely to look at it.
std::optional<ProbeWindow> find_probe_window(const GuestMemory& memory, const kvm_sregs& special,
                                             VirtualAddress site);

}  // namespace twinvm::pc
