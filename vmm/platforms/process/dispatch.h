#pragma once

// The life of a system call: attempts, waits between them, and its end.

#include "platforms/process/tree.h"

namespace twinvm::process {

/// Makes an attempt at the call that the thread's registers name. Afterwards the thread has its
/// result, or it waits.
void attempt_call(Process& process, Thread& thread);

/// Gives the thread its result, and lets it run if it was waiting.
void finish_call(Process& process, Thread& thread, std::int64_t result);

/// Ends a wait for the sake of a signal handler, which may have asked for SA_RESTART.
void interrupt_call(Process& process, Thread& thread, bool restart_asked);

/// Makes another attempt at the waiting calls that are due. See Waits::take_due.
void retry_calls(ProcessTree& tree, std::optional<Instant> now);
/// Delivers the signals that have come for threads which wait in a call.
void signal_waiting_threads(ProcessTree& tree);

}  // namespace twinvm::process
