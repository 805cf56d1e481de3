#pragma once

// The exits that are not system calls. The thread is loaded and back in the program.

#include "platforms/process/tree.h"

namespace twinvm::process {

/// The SIGBUS for an access to a page that the host has lost.
Signal memory_error(VirtualAddress address);

/// Resolves an exception, or turns it into the signal that Linux would send.
void serve_exception(Process& process, Thread& thread, const Exception& exception);

/// Does what an unstable instruction would have done, the same in every replica.
void emulate(Process& process, unsigned cpu, const x86::UnstableInstruction& instruction);

/// Serves the trap that stands for an XSAVE. False if there is none where the processor is.
bool serve_xsave(Process& process, Thread& thread, unsigned cpu, std::uint16_t port);

}  // namespace twinvm::process
