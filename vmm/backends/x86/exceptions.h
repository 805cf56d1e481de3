#pragma once

#include <array>

#include "base/address.h"

/// How a processor in 64-bit mode gets from an exception to its handler.
namespace twinvm::x86::exception {

enum Vector : std::uint8_t {
  kDivide = 0,
  kDebug = 1,
  kBreakpoint = 3,
  kOverflow = 4,
  kInvalidOpcode = 6,
  kDoubleFault = 8,
  kInvalidTask = 10,
  kSegmentNotPresent = 11,
  kStackSegment = 12,
  kGeneralProtection = 13,
  kPageFault = 14,
  kX87 = 16,
  kAlignment = 17,
  kSimd = 19,
};

constexpr bool has_error_code(std::uint8_t vector) {
  return vector == kDoubleFault || (vector >= kInvalidTask && vector <= kPageFault) ||
         vector == kAlignment;
}

/// In a page fault's code.
constexpr std::uint32_t kWasPresent = 1 << 0, kWrite = 1 << 1, kByUser = 1 << 2, kFetch = 1 << 4;

struct Gate {
  std::uint16_t target_low;
  std::uint16_t selector;
  std::uint8_t stack;
  std::uint8_t type : 5, ring : 2, present : 1;
  std::uint16_t target_middle;
  std::uint64_t target_high;

  VirtualAddress target() const {
    return VirtualAddress{target_high << 32 | std::uint64_t{target_middle} << 16 | target_low};
  }
};

/// With a map of the first 256 ports right behind it.
struct [[gnu::packed]] TaskState {
  std::uint32_t reserved;
  std::uint64_t ring_0_stack;
  std::array<std::uint8_t, 90> unused;
  std::uint16_t port_map_offset;
  /// A set bit denies a port, and so does the end of the map.
  std::array<std::uint8_t, 256 / 8 + 1> port_map;
};

/// What an exception pushes. Some have no code.
struct Frame {
  std::uint64_t code, rip, cs, rflags, rsp, ss;
};

}  // namespace twinvm::x86::exception
