#include <array>
#include <cstddef>

#include "platforms/pc/loader/handover.h"
#include "platforms/pc/memory_map.h"

namespace twinvm::pc {
namespace {

constexpr std::uint32_t kLoaderMagic = 0x2bad'b002;
constexpr std::uint32_t kHasMemorySizes = 1 << 0, kHasCommandLine = 1 << 2, kHasModules = 1 << 3,
                        kHasMemoryMap = 1 << 6;

struct Module {
  std::uint32_t start, end, name, reserved;
};

struct MapEntry {
  std::uint32_t size = sizeof(MemoryRange);
  MemoryRange range;
};

/// Multiboot's information structure, followed by what it points to.
struct Information {
  std::uint32_t flags, lower_kib, upper_kib, boot_device, command_line, module_count, modules;
  std::array<std::uint32_t, 4> symbols;
  std::uint32_t map_size, map;
  std::array<std::uint8_t, 64> unused;

  Module module;
  std::array<MapEntry, 4> map_entries;
};

}  // namespace

void hand_over_to_multiboot(const Handover& handover, BootPlan& plan) {
  Information information{};
  information.flags = kHasMemorySizes | kHasCommandLine | kHasModules | kHasMemoryMap;
  information.command_line = kCommandLineAddress.value;

  information.module_count = handover.initrd_size == 0 ? 0 : 1;
  information.modules = kParametersAddress.value + offsetof(Information, module);
  information.module.start = handover.initrd.value;
  information.module.end = handover.initrd.value + handover.initrd_size;

  information.map = kParametersAddress.value + offsetof(Information, map_entries);
  for (const MemoryRange& range : handover.memory_map) {
    information.map_entries.at(information.map_size / sizeof(MapEntry)).range = range;
    information.map_size += sizeof(MapEntry);
    if (range.start == 0) information.lower_kib = range.size / kKiB;
    if (range.start == kExtendedStart.value) information.upper_kib = range.size / kKiB;
  }

  plan.segments.push_back({kParametersAddress, copy_of(bytes_of(information))});
  plan.registers.rax = kLoaderMagic;
  plan.registers.rbx = kParametersAddress.value;
}

}  // namespace twinvm::pc
