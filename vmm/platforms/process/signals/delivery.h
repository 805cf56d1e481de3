#pragma once

#include "platforms/process/tree.h"

namespace twinvm::process {

/// A signal with its sender's ids.
Signal sent_by(const Process& sender, int number, int code);

/// Makes a signal pending for one thread, or for the process if `thread` is null. Returns false if
/// too many are.
bool send(Process& process, Thread* thread, const Signal& signal);

/// Sends a signal that the thread cannot go on without handling. If it does not, the process ends.
void force(Process& process, Thread& thread, const Signal& signal);

/// What waits for this thread or for the process, blocked or not.
SignalSet pending(const Process& process, const Thread& thread);

/// Drops these signals wherever they wait.
void discard(Process& process, SignalSet signals);

/// The pending signals that this thread is the one to take.
SignalSet deliverable(const Process& process, const Thread& thread);

/// The threads, oldest first, for which something may be deliverable now that `stirred` has
/// changed.
std::vector<Thread*> takers(Process& process, Thread& stirred);
std::optional<Signal> take(Process& process, Thread& thread, SignalSet wanted);

/// Acts on all that is deliverable to a thread whose registers are in no processor. A handler
/// interrupts the call in which it waits.
void deliver(Process& process, Thread& thread);

}  // namespace twinvm::process
