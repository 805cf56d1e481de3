#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/registers.h"
#include "tools/trace/observer.h"

namespace twinvm::trace {

/// All that translated code reads and writes, apart from the guest's RAM. It lies next to that
/// code, which therefore needs no register to find it. Zeros are a valid start.
struct Context {
  static constexpr std::size_t kEntries = 1 << 16;
  static constexpr std::size_t kMostTicksAtOnce = 4096;

  /// A page that the guest has been seen to have, by its last address. Adding `shift` leads to RAM.
  struct Page {
    std::uint64_t last;
    std::uint64_t shift;
  };

  /// A translation, by the guest's address. The last byte of memory holds no instruction, so the
  /// address is kept inverted, and zero matches none.
  struct Link {
    std::uint64_t inverted;
    const std::uint8_t* code;
  };

  /// What a block writes to the trace before its Touches.
  struct Header {
    const Block* block;
    VirtualAddress stack;
  };

  static constexpr std::size_t page_index(VirtualAddress address) {
    return address.value / kPageSize % kEntries;
  }
  static constexpr std::size_t link_index(VirtualAddress address) {
    return (address.value ^ address.value >> 16) % kEntries;
  }

  alignas(64) std::array<std::uint8_t, 4096> vectors;  ///< As XSAVE has them.
  /// What a defect keeps of a vector register, and then flips.
  alignas(64) std::array<std::array<std::uint8_t, cell::kVectorSize>, 2> vector_masks;

  cpu::Registers regs;  ///< Apart from the status flags.
  std::uint8_t overflow;
  std::uint8_t low_flags;  ///< As LAHF gives them.
  std::uint64_t fs_base;
  std::uint64_t gs_base;

  std::uint8_t* ram;
  std::uint64_t ticks_left;
  Touch* trace_end;

  /// If the code was left in the middle of a block: where, and for which operand.
  const std::uint8_t* left_at;
  VirtualAddress missed;
  std::uint64_t has_missed;
  /// An operand that is let through without a Page, and its distance from `ram`.
  VirtualAddress granted;
  std::uint64_t granted_place;
  std::uint64_t has_grant;

  /// The registers that are sought at a rendezvous, and the code to go on with if they differ.
  cpu::Registers goal;
  const std::uint8_t* past_goal;

  std::array<Page, kEntries> readable;
  std::array<Page, kEntries> writable;
  std::array<Link, kEntries> links;
  std::array<Touch, 3 * kMostTicksAtOnce> trace;
};

static_assert(sizeof(Context::Header) == sizeof(Touch));

}  // namespace twinvm::trace
