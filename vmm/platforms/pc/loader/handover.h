#pragma once

// What each kind of kernel is told about the machine. These complete a BootPlan.

#include "platforms/pc/loader/boot_plan.h"

namespace twinvm::pc {

/// An entry of the memory map, in the layout that Linux and Multiboot both take from the BIOS.
struct [[gnu::packed]] MemoryRange {
  enum class Use : std::uint32_t { ram = 1, reserved = 2 };

  std::uint64_t start = 0;
  std::uint64_t size = 0;
  Use use = Use::ram;
};

struct Handover {
  std::vector<MemoryRange> memory_map;
  PhysicalAddress initrd;
  std::uint64_t initrd_size = 0;
};

/// The disk's arguments, those that Linux needs on this machine, and the user's. Later ones win.
std::string linux_command_line(const BootSettings& settings);

void hand_over_to_linux(const Handover& handover, ByteView setup_header, BootPlan& plan);
void hand_over_to_multiboot(const Handover& handover, BootPlan& plan);

}  // namespace twinvm::pc
