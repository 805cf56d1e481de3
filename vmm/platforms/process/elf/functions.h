#pragma once

#include "platforms/process/elf/elf_file.h"

namespace twinvm::process {

/// Addresses at which a function is known to start, in no order: the entry point, and those that
/// the unwind tables of C or of Go list.
std::vector<std::uint64_t> unwindable_functions(const ElfFile& file);

}  // namespace twinvm::process
