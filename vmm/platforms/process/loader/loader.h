#pragma once

#include "platforms/process/loader/executable.h"
#include "platforms/process/tree.h"

namespace twinvm::process {

constexpr std::size_t kLongestThreadName = 15;

/// Finds and starts the process's first program, as execvp would. Throws an Error that says why it
/// cannot be run.
void start_first_program(Process& process, const Words& arguments, const Words& environment);

/// Replaces the address space of a process whose only thread is the caller.
void load_image(Call& call, const Executable& executable, const Words& environment);

/// Makes the main stack as large as RLIMIT_STACK allows. It costs nothing until it is touched.
void grow_stack(Process& process);

}  // namespace twinvm::process
