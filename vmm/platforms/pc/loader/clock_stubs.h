#pragma once

#include "platforms/pc/loader/linux_text.h"

namespace twinvm::pc {

/// What the stubs go by. A reading is `next`, which then goes up by one. At `limit` they exit.
struct ClockCells {
  std::uint64_t next = 0;
  std::uint64_t limit = 0;
};

/// From the start of a stub to the end of its trap.
constexpr std::size_t kClockStubToTrap = 18;

/// Leads each of these traps for RDTSC to a stub that needs no exit, where that is proven to be
/// safe, and notes the stubs among the kernel's landmarks.
void plant_clock_stubs(LinuxText& text, std::span<const VirtualAddress> traps);

}  // namespace twinvm::pc
