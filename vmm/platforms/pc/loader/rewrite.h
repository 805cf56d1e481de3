#pragma once

// Rewrites a kernel's unstable instructions to traps (x86/unstable.h). A wrong rewrite would hit
// both replicas alike, so bytes are changed only where decoding from a known start arrives at them.

#include <span>

#include "backends/x86/decoder.h"
#include "platforms/pc/loader/elf_file.h"

namespace twinvm::pc {

/// Linux's build checks that its text holds only instructions. So each candidate is decoded from
/// the nearest symbol, unwind entry or alternative before it. It also notes the PAUSEs found so,
/// and makes the changes of clock_stubs.h and steadying.h.
void rewrite_linux(Kernel& kernel, const ElfFile& elf, std::span<const ElfSymbol> symbols);

/// Makes each PAUSE an exit. Where processors run in turn, one that spins on a lock then hands over
/// to the lock's holder at once, and not only at the next rendezvous.
void rewrite_pauses(Kernel& kernel);

/// Other kernels may keep data among their code. So this follows the flow of control from the entry
/// point, and reads through the functions whose size is known.
void rewrite_bare_metal(std::span<Segment> segments, VirtualAddress entry,
                        x86::CodeWidth width_at_entry, std::span<const ElfSymbol> symbols);

}  // namespace twinvm::pc
