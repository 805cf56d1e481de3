#pragma once

// Keeps from a Linux what real processors do at their own discretion. docs/hardware.md has why.

#include "platforms/pc/loader/linux_text.h"

namespace twinvm::pc {

/// A processor may set the Accessed bit of any present entry at any time. So this has Linux set it
/// in each that it makes, and never clear it. It needs a kernel with paravirtual page tables.
void keep_pages_accessed(LinuxText& text);

std::vector<AfterXsave> find_xsaves(LinuxText& text);

}  // namespace twinvm::pc
