#pragma once

// Where things are in the PC's physical memory. Devices are in devices/layout.h.

#include <algorithm>
#include <vector>

#include "base/address.h"
#include "engine/replica/memory.h"

namespace twinvm::pc {

/// Where Linux leaves a mark for the firmware before it resets the machine.
constexpr PhysicalAddress kResetMarkAddress{0x472};

// What the loader leaves for the guest's first instructions.
constexpr PhysicalAddress kDescriptorsAddress{0x1000};
constexpr PhysicalAddress kParametersAddress{0x2000};
constexpr PhysicalAddress kSeedAddress{0x3000};
constexpr PhysicalAddress kCommandLineAddress{0x4000};
constexpr PhysicalAddress kPageTablesAddress{0x1'0000};
constexpr PhysicalAddress kStackTop{0x9'0000};

/// Between these two lie a PC's firmware and video memory. It is RAM here, but reserved.
constexpr PhysicalAddress kConventionalEnd{0x9'fc00};
constexpr PhysicalAddress kExtendedStart{1 * kMiB};

/// Between these two lie devices, and no RAM.
constexpr PhysicalAddress kHoleStart{3 * kGiB};
constexpr PhysicalAddress kHoleEnd{4 * kGiB};

constexpr PhysicalAddress low_memory_end(std::uint64_t memory) {
  return std::min(PhysicalAddress{memory}, kHoleStart);
}

inline std::vector<GuestMemory::Bank> banks_for(std::uint64_t memory) {
  const std::uint64_t low = low_memory_end(memory).value;
  std::vector<GuestMemory::Bank> banks{{PhysicalAddress{0}, low}};
  if (memory > low) banks.push_back({kHoleEnd, memory - low});
  return banks;
}

}  // namespace twinvm::pc
