#include <asm/bootparam.h>
#include <fmt/format.h>

#include <array>

#include "base/units.h"
#include "devices/acpi/tables.h"
#include "platforms/pc/loader/handover.h"
#include "platforms/pc/memory_map.h"

namespace twinvm::pc {
namespace {

/// docs/kernels.md gives the reason for each.
constexpr std::array kArguments{
    "console=ttyS0",
    "quiet",
    "tsc=reliable",
    "no_timer_check",
    "randomize_kstack_offset=on",
    "io_delay=none",
    "pci=noearly",
    "8250.nr_uarts=1",
    "panic=-1",
    "reboot=panic_warm",
};

constexpr std::uint16_t kBootProtocolVersion = 0x020f;
constexpr std::uint8_t kUnregisteredLoader = 0xff;

/// A setup_data node. The system's declaration ends in a flexible array.
struct SeedNode {
  std::uint64_t next = 0;
  std::uint32_t type = SETUP_RNG_SEED;
  std::uint32_t length = BootPlan::kSeedSize;
};

}  // namespace

std::string linux_command_line(const BootSettings& settings) {
  std::string own =
      fmt::format("{} tsc_early_khz={}", fmt::join(kArguments, " "), settings.linux_tsc_kilohertz);
  if (settings.has_disk && !settings.from_disk) own += " root=/dev/vda";

  // What follows "--" is for the first process, and must come last.
  std::string for_kernel, for_init;
  for (const std::string& part : {settings.from_disk.value_or(""), own, settings.append}) {
    const std::size_t dashes = (' ' + part + ' ').find(" -- ");
    for_kernel = trim(fmt::format("{} {}", for_kernel, part.substr(0, dashes)));
    if (dashes != std::string::npos) for_init += part.substr(dashes + 2);
  }
  return for_init.empty() ? for_kernel : for_kernel + " --" + for_init;
}

void hand_over_to_linux(const Handover& handover, ByteView setup_header, BootPlan& plan) {
  boot_params parameters{};
  parameters.hdr.version = kBootProtocolVersion;
  copy_bytes(setup_header, writable_bytes_of(parameters.hdr));
  parameters.hdr.type_of_loader = kUnregisteredLoader;
  if (plan.mobility.step != 0) parameters.hdr.loadflags |= KASLR_FLAG;
  parameters.hdr.cmd_line_ptr = kCommandLineAddress.value;
  parameters.hdr.ramdisk_image = handover.initrd_size == 0 ? 0 : handover.initrd.value;
  parameters.hdr.ramdisk_size = handover.initrd_size;
  parameters.hdr.setup_data = kSeedAddress.value;
  parameters.acpi_rsdp_addr = devices::acpi::kTablesAddress.value;
  for (const MemoryRange& range : handover.memory_map) {
    parameters.e820_table[parameters.e820_entries++] = load<boot_e820_entry>(bytes_of(range));
  }

  plan.segments.push_back({kParametersAddress, copy_of(bytes_of(parameters))});
  plan.segments.push_back({kSeedAddress, copy_of(bytes_of(SeedNode{}))});
  plan.seed = kSeedAddress + sizeof(SeedNode);
  plan.registers.rsi = kParametersAddress.value;
}

}  // namespace twinvm::pc
