#pragma once

#include <optional>
#include <vector>

#include "base/address.h"

namespace twinvm::pc {

/// Where code built with -mcmodel=kernel expects physical address 0.
constexpr VirtualAddress kHigherHalf{0xffff'ffff'8000'0000};

struct CodeRange {
  VirtualAddress start;
  VirtualAddress end;

  bool contains(VirtualAddress address) const { return start <= address && address < end; }

  void serialize(auto& archive) { archive(start, end); }
};

/// How far a kernel is from where it was linked.
struct Slide {
  std::uint64_t of_virtual = 0;
  std::uint64_t of_physical = 0;

  /// Linux's per-processor variables have small addresses, which stay.
  VirtualAddress operator()(VirtualAddress linked) const {
    return linked >= kHigherHalf ? linked + of_virtual : linked;
  }

  void serialize(auto& archive) { archive(of_virtual, of_physical); }
};

/// The XOR of a register with itself that follows an XSAVE, and tells Linux that it did not fault.
struct AfterXsave {
  VirtualAddress address;
  Bytes code;
  std::uint8_t operand = 0;  ///< An index into cpu::kRegisters.

  void serialize(auto& archive) { archive(address, code, operand); }
};

/// The places in a Linux that the platform must know of. Other kernels have at most walkers.
struct Landmarks {
  /// Code that runs with interrupts on just after each write to the console.
  std::optional<VirtualAddress> after_console_write;

  /// Functions that follow every entry of the page tables, and would find the probe's.
  std::vector<CodeRange> table_walkers;

  /// Code that stays where it is for as long as the kernel runs.
  std::optional<CodeRange> lasting_code;

  /// With page-table isolation, this also runs under the tables of user mode.
  CodeRange entry_code;

  /// The code that answers RDTSC without an exit, and its ClockCells.
  CodeRange clock_stubs;
  std::optional<VirtualAddress> clock_cells;

  std::vector<AfterXsave> after_xsave;

  Slide slide;  ///< The addresses above include it.

  Landmarks moved(Slide by) const;

  PhysicalAddress physical(VirtualAddress address) const {
    return PhysicalAddress{address - kHigherHalf - slide.of_virtual + slide.of_physical};
  }

  void serialize(auto& archive) {
    archive(after_console_write, table_walkers, lasting_code, entry_code, clock_stubs, clock_cells,
            after_xsave, slide);
  }
};

}  // namespace twinvm::pc
