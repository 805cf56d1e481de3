#pragma once

// What Linux puts on the stack for a signal handler. The thread's registers are in no processor.

#include "platforms/process/tree.h"

namespace twinvm::process {

/// Saves the thread's registers and mask, and points it at the handler. False if the stack is bad.
bool push_frame(Process& process, Thread& thread, const Signal& signal, const SignalAction& action);

/// Undoes that when the handler returns, with any changes that it made. False if the frame is bad.
bool pop_frame(Process& process, Thread& thread);

}  // namespace twinvm::process
