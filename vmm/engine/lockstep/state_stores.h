#pragma once

// FNSTENV and its like store the address of the last x87 instruction, and some processors forget
// that whenever the host switches. The C library runs them far too often for all to be traps, and
// in most programs they store only zeros. So they become traps once the replicas have diverged.

#include <vector>

#include "backends/x86/revealing.h"
#include "engine/replica/replica.h"

namespace twinvm {

/// Bytes in executable memory that would be such an instruction if they were run.
struct StateStore {
  VirtualAddress address;
  PhysicalAddress physical;  ///< Of the opcode, after any prefix.
  Bytes code;                ///< From there on.
  std::uint8_t trap_byte = 0;
  x86::Revealing::Kind kind = x86::Revealing::Kind::fnstenv;
};

bool has_used_x87(Replica& replica);

/// Those at which decoding does arrive from a little way before them.
std::vector<StateStore> find_state_stores(Replica& replica, x86::Decoder& decoder);

}  // namespace twinvm
