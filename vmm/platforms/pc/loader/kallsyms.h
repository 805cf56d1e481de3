#pragma once

#include <vector>

#include "platforms/pc/loader/elf_file.h"

namespace twinvm::pc {

/// The symbols that a stripped Linux keeps for itself, from its .rodata section. Empty if there are
/// none, or if they are in a layout that this does not know.
std::vector<ElfSymbol> read_kallsyms(ByteView rodata);

}  // namespace twinvm::pc
