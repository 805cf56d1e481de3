#pragma once

#include "platforms/process/process.h"

namespace twinvm::process {

/// Tells those who wait for a thread that it has ended: its joiner, and whoever wants a robust
/// mutex that it held.
void announce_end(Process& process, const Thread& thread);

}  // namespace twinvm::process
