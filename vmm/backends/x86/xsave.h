#pragma once

// XSAVE notes in memory which registers are in use. For registers that are all zero the processor
// may say either, and AMD's say something else once the host has saved and restored them. So a
// program's XSAVE becomes a trap too: an OUT in place of its opcode, with its REX prefix and
// operand after it.

#include <optional>
#include <vector>

#include "backends/cpu/registers.h"
#include "base/address.h"

namespace twinvm::x86 {

constexpr std::uint16_t kXsavePort = 0xea;
constexpr std::uint16_t kXsaveWithRexPort = 0xeb;

/// The offsets in `code` of what may be its opcode.
std::vector<std::size_t> find_xsave_opcodes(ByteView code);

/// The bytes that replace the XSAVE at the start of `code`, if there is one. They have its size.
std::optional<Bytes> xsave_trap(ByteView code);

struct XsaveOperand {
  VirtualAddress address;
  std::size_t size = 0;  ///< Of the code that it took to say so.
};

/// Reads what follows the OUT of a trap, which `regs` have just passed.
std::optional<XsaveOperand> decode_xsave_operand(std::uint16_t port, ByteView code,
                                                 const cpu::Registers& regs);

}  // namespace twinvm::x86
