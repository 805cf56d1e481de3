#pragma once

#include <cstdint>

/// The x86 instructions that the toy processor knows.
namespace twinvm::simulation::opcode {

constexpr std::uint8_t kNop = 0x90, kJump = 0xe9, kShortJump = 0xeb, kJrcxz = 0xe3, kIn = 0xe4,
                       kOut = 0xe6, kRep = 0xf3;

/// The prefix of the rest.
constexpr std::uint8_t kWide = 0x48;
constexpr std::uint8_t kAddTo = 0x01, kAdd = 0x03, kMultiply = 0x69, kAnd = 0x81, kStore = 0x89,
                       kLoad = 0x8b, kLea = 0x8d, kLoadRax = 0xa1, kMovs = 0xa5,
                       kLoadConstant = 0xb8, kRotate = 0xc1;
constexpr std::uint8_t kEscape = 0x0f, kRdrand = 0xc7;

}  // namespace twinvm::simulation::opcode
