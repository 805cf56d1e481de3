#pragma once

// Instructions that reveal to a program what the host has done: LSL names the host's core, XGETBV
// lists its vector registers, and the others store the address of the last x87 instruction, which a
// processor may forget whenever the host switches. Some are only two bytes long. So the trap for
// one is the same instruction with the first byte of its opcode made invalid, and is served from
// the exception.

#include <string_view>
#include <vector>

#include "backends/x86/operand.h"

namespace twinvm::x86 {

struct Revealing {
  enum class Kind : std::uint8_t { lsl, xgetbv, fnstenv, fnsave, fxsave, xsave };

  Kind kind = Kind::lsl;
  std::uint8_t size = 0;
  std::uint8_t opcode_offset = 0;
  std::uint8_t trap_byte = 0;  ///< Goes there.
  Operand operand;

  bool stores_state() const { return kind > Kind::xgetbv; }
};

std::string_view name_of(Revealing::Kind kind);

/// The one that starts at the first byte of `code`, if that is one.
std::optional<Revealing> decode_revealing(ByteView code);

/// The same for a trap that stands for one.
std::optional<Revealing> decode_revealing_trap(ByteView code);

/// The offsets in `code` of what may be the opcode of an LSL, of an XGETBV, and of an FNSTENV,
/// FNSAVE or FXSAVE.
std::vector<std::size_t> find_lsl_opcodes(ByteView code);
std::vector<std::size_t> find_xgetbv_opcodes(ByteView code);
std::vector<std::size_t> find_x87_store_opcodes(ByteView code);

}  // namespace twinvm::x86
