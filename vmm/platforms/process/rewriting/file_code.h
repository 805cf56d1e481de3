#pragma once

#include "platforms/process/elf/elf_file.h"
#include "platforms/process/rewriting/proof.h"

namespace twinvm::process {

/// The proven rewrites, by file offset, for the part of an ELF file that starts at `offset` and
/// holds `contents`. Some may lie outside that part, wholly or in part.
std::vector<Rewrite> find_file_rewrites(const Reader& file, std::uint64_t offset, ByteView contents,
                                        const Scope& scope = {});

}  // namespace twinvm::process
