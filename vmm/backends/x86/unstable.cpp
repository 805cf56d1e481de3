#include "backends/x86/unstable.h"

#include <asm/processor-flags.h>

#include <array>
#include <bit>

#include "backends/cpu/registers.h"
#include "backends/x86/escapes.h"
#include "backends/x86/operand.h"

namespace twinvm::x86 {
namespace {

constexpr std::uint8_t kRdtsc = 0x31, kCpuid = 0xa2, kMovToControl = 0x22;
constexpr std::uint8_t kGroup7 = 0x01, kGroup9 = 0xc7;
constexpr std::uint8_t kOperandSizePrefix = 0x66, kRepPrefix = 0xf3;
constexpr std::uint8_t kRex = 0x40;
constexpr std::uint8_t kOutImmediate = 0xe6, kNop = 0x90;
constexpr std::uint8_t kShortestDescribed = 3;

/// Decodes from the 0F on, as if there were no prefix.
std::optional<UnstableInstruction> decode_opcode(ByteView code) {
  if (code.size() < 2 || code[0] != kEscape) return std::nullopt;
  if (code[1] == kRdtsc) return UnstableInstruction{Unstable::rdtsc, 2};
  if (code[1] == kCpuid) return UnstableInstruction{Unstable::cpuid, 2};
  if (code.size() < 3) return std::nullopt;
  if (code[1] == kGroup7 && code[2] == 0xf9) return UnstableInstruction{Unstable::rdtscp, 3};
  const std::uint8_t form = code[2] & 0xf8;
  const std::uint8_t operand = code[2] & 0x07;
  if (code[1] == kGroup9 && form == 0xf0)
    return UnstableInstruction{Unstable::rdrand, 3, operand, 4};
  if (code[1] == kGroup9 && form == 0xf8)
    return UnstableInstruction{Unstable::rdseed, 3, operand, 4};
  if (code[1] == kMovToControl && form == 0xe0)
    return UnstableInstruction{Unstable::write_cr4, 3, operand};
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Unstable kind) {
  constexpr std::array kNames{"rdtsc",  "cpuid", "rdtscp",    "rdrand",
                              "rdseed", "rdpid", "mov to cr4"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool is_intercepted(Unstable kind, cpu::Intercepts intercepts) {
  if (kind == Unstable::cpuid) return intercepts.cpuid;
  return intercepts.rdtsc && (kind == Unstable::rdtsc || kind == Unstable::rdtscp);
}

std::vector<std::size_t> find_unstable_opcodes(ByteView code) {
  auto offsets = find_escapes<kRdtsc, kCpuid, kMovToControl, kGroup7, kGroup9>(code);
  std::erase_if(offsets, [&](std::size_t at) { return !decode_opcode(code.subspan(at)); });
  return offsets;
}

std::optional<UnstableInstruction> decode_unstable(ByteView code) {
  std::size_t at = 0;
  const auto take = [&](std::uint8_t prefix, std::uint8_t mask) -> std::uint8_t {
    return at < code.size() && (code[at] & mask) == prefix ? code[at++] : 0;
  };
  const bool narrow = take(kOperandSizePrefix, 0xff) != 0;
  const bool rep = take(kRepPrefix, 0xff) != 0;
  const std::uint8_t rex = take(kRex, 0xf0);

  auto found = decode_opcode(code.subspan(at));
  if (!found || at == 0) return found;
  const bool has_operand = found->size == 3 && found->kind != Unstable::rdtscp;
  if (!has_operand || (rep && found->kind != Unstable::rdseed)) return std::nullopt;
  if (found->kind == Unstable::write_cr4 && (rex & kRexR) != 0) return std::nullopt;

  found->size += at;
  if ((rex & kRexB) != 0) found->operand += 8;
  if (rep) found->kind = Unstable::rdpid;
  if (rep || (rex & kRexW) != 0) {
    found->width = 8;
  } else if (narrow && found->kind != Unstable::write_cr4) {
    found->width = 2;
  }
  return found;
}

// A descriptor holds the operand in bits 0-3, the size less three in bits 4-5, and the logarithm
// of the width in bits 6-7.

Bytes encode_trap(const UnstableInstruction& instruction) {
  Bytes trap(instruction.size, kNop);
  trap[0] = kOutImmediate;
  trap[1] = kFirstTrapPort + static_cast<std::uint8_t>(instruction.kind);
  if (has_descriptor(instruction.kind)) {
    trap[2] = instruction.operand | (instruction.size - kShortestDescribed) << 4 |
              std::countr_zero(instruction.width) << 6;
  }
  return trap;
}

UnstableInstruction decode_trap(Unstable kind, std::uint8_t descriptor) {
  if (!has_descriptor(kind)) return {kind};
  return {.kind = kind,
          .size = static_cast<std::uint8_t>(kShortestDescribed + (descriptor >> 4 & 3)),
          .operand = static_cast<std::uint8_t>(descriptor & 0x0f),
          .width = static_cast<std::uint8_t>(1 << (descriptor >> 6))};
}

std::optional<Unstable> trap_at_port(std::uint16_t port) {
  if (port < kFirstTrapPort || port >= kProofPort) return std::nullopt;
  return static_cast<Unstable>(port - kFirstTrapPort);
}

bool has_descriptor(Unstable kind) { return kind != Unstable::rdtsc && kind != Unstable::cpuid; }

void deliver(const UnstableInstruction& instruction, std::uint64_t value, cpu::Registers& regs) {
  if (instruction.kind == Unstable::rdtsc || instruction.kind == Unstable::rdtscp) {
    regs.rax = static_cast<std::uint32_t>(value);
    regs.rdx = value >> 32;
    if (instruction.kind == Unstable::rdtscp) regs.rcx = 0;
    return;
  }
  std::uint64_t& operand = regs.*cpu::kRegisters.at(instruction.operand).field;
  switch (instruction.width) {
    case 2: operand = (operand & ~0xffffULL) | static_cast<std::uint16_t>(value); break;
    case 4: operand = static_cast<std::uint32_t>(value); break;
    default: operand = value;
  }
  if (instruction.kind != Unstable::rdpid) {
    // The carry flag alone means that a random number was available.
    regs.rflags &= ~(X86_EFLAGS_OF | X86_EFLAGS_SF | X86_EFLAGS_ZF | X86_EFLAGS_AF | X86_EFLAGS_PF);
    regs.rflags |= X86_EFLAGS_CF;
  }
}

}  // namespace twinvm::x86
