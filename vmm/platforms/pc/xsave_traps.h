#pragma once

#include "engine/replica/hardware.h"
#include "platforms/pc/loader/landmarks.h"

namespace twinvm::pc {

// What AMD's XSAVE stores depends on when the host last interrupted. So the instruction after each
// of Linux's becomes a trap, at which the area is written again from the registers' values alone.

/// Plants the traps, or takes them out. All processors must be stopped.
void set_xsave_traps(const Landmarks& landmarks, Hardware& hardware, bool wanted);

/// Does nothing unless the OUT at which this processor has exited is such a trap.
void serve_xsave_trap(const Landmarks& landmarks, Hardware& hardware, unsigned cpu);

}  // namespace twinvm::pc
