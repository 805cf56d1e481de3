#pragma once

#include "platforms/process/call.h"

namespace twinvm::process {

/// Drops the process's record locks on the file, whatever else still refers to it. Returns the
/// result for close.
std::int64_t close_descriptor(Process& process, int fd);
void close_on_exec(Process& process);
/// Its working directory too.
void close_all(Process& process);

/// Drops one reference to a description, and with the last closes what is behind it.
std::int64_t drop_description(ProcessTree& tree, ObjectId id, bool keep_locks = true);

}  // namespace twinvm::process
