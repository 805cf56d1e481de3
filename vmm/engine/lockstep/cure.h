#pragma once

// An unstable instruction that no loader rewrote, as in generated code or a kernel module, makes
// the replicas diverge at the same point again and again. A throwaway run proves which one it is.

#include <span>
#include <string>
#include <vector>

#include "engine/lockstep/shared.h"

namespace twinvm {

/// Bytes in executable memory that would be an unstable instruction if they were run.
struct Suspect {
  VirtualAddress address;    ///< Of the instruction, as far as can be told.
  PhysicalAddress physical;  ///< Of the opcode, after any prefix.
  std::array<std::uint8_t, 2> opcode{};
  x86::Unstable kind = x86::Unstable::rdtsc;
  bool likely = false;  ///< Decoding from a little way before it does find an instruction there.
};

/// The likely ones first, and among equals those in pages that were written lately. Every side
/// is searched, as the leader may have run on to where the code is gone.
std::vector<Suspect> find_suspects(std::span<Side* const> sides);

struct Cure {
  std::size_t script_index = 0;  ///< The rewrite goes before this step.
  Record::Rewrite rewrite;
  VirtualAddress address;
  x86::Unstable kind = x86::Unstable::rdtsc;
};

/// Runs a replica from the checkpoint, through the script and for up to `limit` more, with traps on
/// the suspects. It touches nothing outside the replica, which must then be restored.
std::optional<Cure> prove(Side& side, const Script& script, std::span<const Suspect> suspects,
                          Duration limit);

/// The same for stores of state. Returns the address of the first that is run.
std::optional<VirtualAddress> prove(Side& side, const Script& script,
                                    std::span<const StateStore> stores, Duration limit);

}  // namespace twinvm
