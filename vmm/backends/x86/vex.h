#pragma once

// Capstone 4 knows only a part of AVX-512 and nothing newer, and is wrong about some of the rest.
// But all instructions with a VEX or EVEX prefix have one shape, and none of them branches, so they
// can be measured and moved without knowing what they do.

#include "backends/x86/decoder.h"

namespace twinvm::x86 {

/// Whether 64-bit code starts with such an instruction, valid or not.
bool is_vex(ByteView code);

/// Nothing if it is cut short, or is of an opcode map that has other rules.
std::optional<Instruction> decode_vex(ByteView code, VirtualAddress address);

}  // namespace twinvm::x86
