#pragma once

#include "platforms/process/tree.h"

namespace twinvm::process {

/// Tells those who wait for a thread that it has ended: its joiner, and whoever wants a robust
/// mutex that it held.
void announce_end(Process& process, const Thread& thread);

/// The same without the joiner, for a thread whose whole process ends.
void abandon_futexes(Process& process, const Thread& thread);

}  // namespace twinvm::process
