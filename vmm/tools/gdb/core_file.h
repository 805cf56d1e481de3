#pragma once

#include "base/fd.h"
#include "engine/replica/replica.h"

namespace twinvm::gdb {

/// Writes a stopped guest as an ELF core, in the form that Linux gives a process's. Of several
/// processes it is the one whose turn it is. A booted
/// guest's processors are its threads, and its addresses are those of the processor that ran last.
/// `file` must be able to seek, as RAM that was never used takes no room in it.
void write_core(const Fd& file, Replica& replica, const Guest& guest);

}  // namespace twinvm::gdb
