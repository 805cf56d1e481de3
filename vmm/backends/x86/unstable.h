#pragma once

// Instructions that can give two replicas different answers and that no host can be relied on to
// trap. Each is rewritten in place to a trap: an OUT to a port of its own, then, if the instruction
// is longer than that, a byte that describes it. A trap needs no table, so it survives being
// copied.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/cpu/cpuid.h"
#include "base/bytes.h"

namespace twinvm::x86 {

enum class Unstable : std::uint8_t { rdtsc, cpuid, rdtscp, rdrand, rdseed, rdpid, write_cr4 };

struct UnstableInstruction {
  Unstable kind = Unstable::rdtsc;
  std::uint8_t size = 2;
  std::uint8_t operand = 0;  ///< An index into cpu::kRegisters, where there is an operand.
  std::uint8_t width = 8;    ///< Of the operand, in bytes.

  bool operator==(const UnstableInstruction&) const = default;
};

/// The ports that belong to traps. A platform lets guest code reach them and puts no device there.
constexpr std::uint16_t kFirstTrapPort = 0xe0;
constexpr std::uint16_t kProofPort = 0xe7;  ///< Read by the traps of a throwaway run.
constexpr std::uint16_t kPausePort = 0xe8;  ///< Stands for PAUSE: the processor waits for another.
constexpr std::uint16_t kDicePort = 0xec;   ///< Stands for an RDTSC that is read only to be random.

constexpr std::size_t kTrapOutSize = 2;

std::string_view name_of(Unstable kind);
bool is_intercepted(Unstable kind, cpu::Intercepts intercepts);

/// The offsets in `code` of what may be the opcode of one. Prefixes come before such an offset, and
/// most are not instructions at all: prove it before rewriting.
std::vector<std::size_t> find_unstable_opcodes(ByteView code);

/// The unstable instruction that starts at the first byte of `code`, if that is one.
std::optional<UnstableInstruction> decode_unstable(ByteView code);

/// The bytes that replace the instruction. They have its size.
Bytes encode_trap(const UnstableInstruction& instruction);

std::optional<Unstable> trap_at_port(std::uint16_t port);
bool has_descriptor(Unstable kind);
UnstableInstruction decode_trap(Unstable kind, std::uint8_t descriptor);

/// Gives `value` to the guest as the result of RDTSC, RDTSCP, RDRAND, RDSEED or RDPID.
void deliver(const UnstableInstruction& instruction, std::uint64_t value, cpu::Registers& regs);

}  // namespace twinvm::x86
