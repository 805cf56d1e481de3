#pragma once

// The life of a system call: attempts, waits between them, and its end.

#include "platforms/process/process.h"

namespace twinvm::process {

/// Makes an attempt at the call that the thread's registers name. Afterwards the thread has its
/// result, or it waits.
void attempt_call(Process& process, Thread& thread);

/// Gives the thread its result, and lets it run if it was waiting.
void finish_call(Process& process, Thread& thread, std::int64_t result);

/// Ends a wait for the sake of a signal handler, which may have asked for SA_RESTART.
void interrupt_call(Process& process, Thread& thread, bool restart_asked);

}  // namespace twinvm::process
