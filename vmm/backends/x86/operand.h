#pragma once

#include <optional>

#include "backends/cpu/registers.h"
#include "base/address.h"

namespace twinvm::x86 {

constexpr std::uint8_t kRexB = 1, kRexX = 2, kRexR = 4, kRexW = 8;

constexpr bool is_rex(std::uint8_t byte) { return byte >> 4 == 4; }

/// How many bytes at the start of `code` are prefixes, other than LOCK.
std::size_t count_prefixes(ByteView code);

/// What a ModRM byte and the bytes after it say in 64-bit code. Registers are indices into
/// cpu::kRegisters.
struct Operand {
  std::uint8_t size = 0;  ///< Of those bytes.
  std::uint8_t reg = 0;   ///< The other operand, or more of the opcode.
  bool in_memory = true;  ///< Otherwise it is the register `base`.
  bool relative = false;  ///< To the end of the instruction.
  std::optional<std::uint8_t> base;
  std::optional<std::uint8_t> index;
  std::uint8_t shift = 0;
  std::int32_t displacement = 0;

  VirtualAddress address(const cpu::Registers& regs, VirtualAddress end) const;
};

/// `code` starts at the ModRM byte. Nothing if it is too short.
std::optional<Operand> decode_operand(std::uint8_t rex, ByteView code);

}  // namespace twinvm::x86
