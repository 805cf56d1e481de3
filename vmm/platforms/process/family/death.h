#pragma once

// How processes end. A thread may be in a call or on another processor when its process does, so
// the process is only marked then, and is taken apart when its last thread has stopped.

#include <string>

#include "platforms/process/signals/signal.h"

namespace twinvm::process {

// The first of these to be called sets the status. With the last process the run ends.
void end_by_exit(Process& process, int code);
/// `message` is for the user, if this is the first process.
void end_by_signal(Process& process, int signal, std::string message);

/// For a thread that has ended, and whose registers are in no running processor.
void remove_thread(Thread& thread);
/// Goes as far as it can with the processes that have been marked.
void bury_the_dead(ProcessTree& tree);
/// Takes a zombie out of the tree.
void reap(Process& zombie);

/// Lets the thread go on that made this process with vfork, if one did.
void release_vfork_parent(Process& process);

/// What a parent learns of a child whose status, as from wait, has changed so.
Signal news_of(const Process& child, int status);
/// Sends that, if the parent wants it, and wakes its waits. Returns the parent, if it is the
/// guest's.
Process* tell_parent(Process& child, int status);

}  // namespace twinvm::process
