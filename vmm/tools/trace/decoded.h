#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <optional>
#include <span>

#include "backends/x86/emitter.h"
#include "tools/trace/step.h"

namespace twinvm::trace {

/// The flags that arithmetic sets.
constexpr std::uint32_t kStatusFlags = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF |
                                       ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF;

/// An instruction with all its operands, the hidden ones too. Capstone does not give those
/// reliably.
struct Decoded {
  /// Nothing if `code` does not start with a whole instruction.
  static std::optional<Decoded> of(ByteView code, VirtualAddress address);

  std::span<const ZydisDecodedOperand> operands() const { return {all.data(), raw.operand_count}; }
  VirtualAddress end() const { return address + raw.length; }
  std::string_view mnemonic() const { return ZydisMnemonicGetString(raw.mnemonic); }

  /// The first operand in memory that the instruction's text names.
  const ZydisDecodedOperand* memory() const;
  /// Whether it writes all of that operand, whatever its mask or its condition.
  bool surely_writes(const ZydisDecodedOperand& operand) const;
  /// Whether it does so without looking at it.
  bool only_writes(const ZydisDecodedOperand& operand) const;
  /// The status flags that it replaces, whatever they were.
  std::uint32_t replaced_flags() const;
  std::uint32_t written_flags() const;

  Step::Kind kind() const;
  Step step() const;
  /// A plain one with its memory at `pointer`, and with `stack` in the place of RSP. Both must be
  /// among RCX, RDX, RBX, RSI and RDI.
  Bytes renamed(x86::Gpr pointer, x86::Gpr stack) const;

  VirtualAddress address;
  ZydisDecodedInstruction raw{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all{};
  std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> bytes{};
};

inline bool is_written(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

/// The index in cpu::kRegisters, if it is a part of a general register.
std::optional<unsigned> general_index(ZydisRegister reg);
std::optional<unsigned> general_index(const ZydisDecodedOperand& operand);
bool is_vector(ZydisRegister reg);

}  // namespace twinvm::trace
