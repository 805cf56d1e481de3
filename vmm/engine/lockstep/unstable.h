#pragma once

#include "engine/lockstep/shared.h"

// An unstable instruction that no loader rewrote, as in generated code or a kernel module, makes
// the replicas diverge at the same point again and again. A rehearsal with traps on the suspects
// proves which one it is.
//
// FNSTENV and its like are unstable now and then: they store the address of the last x87
// instruction, and some processors forget that whenever the host switches. The C library runs them
// far too often for all to be traps.
namespace twinvm {

/// Bytes in executable memory that would be such an instruction if they were run.
struct Suspect {
  VirtualAddress address;    ///< Of the instruction, as far as can be told.
  PhysicalAddress physical;  ///< Of the opcode, after any prefix.
  std::array<std::uint8_t, 2> opcode{};
  std::string_view name;
  bool likely = false;  ///< Decoding from a little way before it does find an instruction there.
};

enum class Suspicion { unstable, stores_x87_state };

/// The likely ones first, and among equals those in pages that were written lately. Every side
/// is searched, as the leader may have run on to where the code is gone.
std::vector<Suspect> find_suspects(Shared& shared, Suspicion suspicion);

bool has_used_x87(Replica& replica);

/// The leader ran this instruction.
struct Proof {
  std::size_t step = 0;  ///< Of the script, in which it did.
  VirtualAddress address;
  std::string_view name;
  Record::Rewrite rewrite;
};

/// Rehearses the script and `more` time on the leader, with traps on the suspects from step `from`
/// on. Call it on the leader's thread.
std::optional<Proof> prove(Shared& shared, std::span<const Suspect> suspects, std::size_t from,
                           Duration more);

/// Whether an exit comes from a trap at one of these addresses.
bool is_trap_at(const std::set<VirtualAddress>& addresses, Replica& replica, const cpu::Exit& exit);

}  // namespace twinvm
