#pragma once

#include "tools/libvirt/invocation.h"

namespace twinvm::libvirt {

/// Stands in for QEMU: answers a probe, or runs a domain. Returns the exit status.
int emulate(const std::vector<std::string>& arguments);

}  // namespace twinvm::libvirt
