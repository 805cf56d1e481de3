#include "platforms/pc/loader/boot_plan.h"

#include <asm/processor-flags.h>

#include <algorithm>

#include "backends/x86/paging.h"
#include "base/error.h"
#include "base/format/serial.h"
#include "devices/acpi/tables.h"
#include "platforms/pc/loader/handover.h"
#include "platforms/pc/loader/rewrite.h"
#include "platforms/pc/memory_map.h"
#include "platforms/pc/processor.h"

namespace twinvm::pc {
namespace {

/// Linux's own limit, less the NUL.
constexpr std::size_t kLongestCommandLine = 2047;
/// No 64-bit Linux takes its initrd from above this.
constexpr PhysicalAddress kInitrdLimit{2 * kGiB};
/// What Linux needs besides its own image to get as far as printing a message.
constexpr std::uint64_t kLinuxHeadroom = 16 * kMiB;
std::uint64_t mebibytes(std::uint64_t size) { return round_up(size, kMiB) / kMiB; }

std::vector<MemoryRange> memory_map(std::uint64_t memory) {
  const std::uint64_t low = low_memory_end(memory).value;
  std::vector<MemoryRange> map{
      {0, kConventionalEnd.value},
      {kConventionalEnd.value, kExtendedStart - kConventionalEnd, MemoryRange::Use::reserved},
      {kExtendedStart.value, low - kExtendedStart.value}};
  if (memory > low) map.push_back({kHoleEnd.value, memory - low});
  return map;
}

/// Maps RAM below 4 GiB and the devices to themselves, and the first GiB again at kHigherHalf. The
/// last GiB gets an empty directory, so that there is always room for a probe near the code.
Bytes page_tables(std::uint64_t memory) {
  using namespace x86::paging;
  enum Table { root, low, high, last_directory, first_directory, count = first_directory + 4 };
  Bytes tables(count * kPageSize);
  const auto set = [&](unsigned table, unsigned index, Entry entry) {
    store(tables, table * kPageSize + index * sizeof entry,
          entry | kPresent | kWritable | kAccessed);
  };
  const auto link = [&](unsigned table, unsigned index, unsigned to) {
    set(table, index, kPageTablesAddress.value + to * kPageSize);
  };

  link(root, 0, low);
  link(root, kEntries - 1, high);
  link(high, kEntries - 2, first_directory);
  link(high, kEntries - 1, last_directory);
  for (PhysicalAddress frame; frame < kHoleEnd; frame += kHugePageSize) {
    const unsigned gib = frame.value / kGiB;
    link(low, gib, first_directory + gib);
    if (frame < low_memory_end(memory) || frame >= kHoleStart) {
      set(first_directory + gib, frame.value % kGiB / kHugePageSize, frame.value | kHuge | kDirty);
    }
  }
  return tables;
}

void check_placement(const Kernel& kernel) {
  for (const Segment& segment : kernel.segments) {
    if (segment.address < kExtendedStart) {
      fail("the kernel loads at {:#x}, but the first MiB is the loader's: link it above that",
           segment.address.value);
    }
    const bool mapped = segment.linked.value == segment.address.value ||
                        (segment.linked == kHigherHalf + segment.address.value &&
                         fits(segment.address.value, segment.size, kGiB));
    if (kernel.protocol == Protocol::elf64 && !mapped) {
      fail("the kernel is linked at {:#x} and loads at {:#x}: they must be equal or {:#x} apart",
           segment.linked.value, segment.address.value, kHigherHalf.value);
    }
  }
  if (kernel.end() > kHoleStart) fail("the kernel must load below {} GiB", kHoleStart.value / kGiB);
}

/// Also makes sure that the kernel fits.
PhysicalAddress place_initrd(const Kernel& kernel, const BootSettings& settings) {
  const bool is_linux = kernel.protocol == Protocol::linux64;
  const std::uint64_t needed =
      round_up(kernel.end().value, kPageSize) + (is_linux ? kLinuxHeadroom : 0);
  if (needed > settings.memory) {
    fail("the kernel needs at least {} MiB of memory, and --memory gives {}", mebibytes(needed),
         mebibytes(settings.memory));
  }
  const std::uint64_t size = round_up(settings.initrd.size(), kPageSize);
  if (size != 0 && needed + size > kInitrdLimit.value) {
    fail("the initrd ({} MiB) does not fit below 2 GiB, where it must be", mebibytes(size));
  }
  if (needed + size > settings.memory) {
    fail(
        "the initrd ({} MiB) does not fit: with the kernel it needs at least {} MiB of memory, "
        "and --memory gives {}",
        mebibytes(size), mebibytes(needed + size), mebibytes(settings.memory));
  }
  // Other kernels expect their modules right after themselves, as GRUB has it.
  return is_linux ? std::min(PhysicalAddress{settings.memory}, kInitrdLimit) - size
                  : PhysicalAddress{needed};
}

/// Linux's addresses have room for 1 GiB. In RAM it stays below the initrd.
Mobility mobility_of(Kernel& kernel, const Handover& handover, const std::string& arguments) {
  const std::uint64_t end = round_up(kernel.end().value, kHugePageSize);
  const bool stays = (' ' + arguments + ' ').find(" nokaslr ") != std::string::npos;
  if (stays || kernel.relocations.empty() || end > std::min(kGiB, handover.initrd.value)) return {};
  return {kernel.segments.size(),
          kHugePageSize,
          {kGiB - end, handover.initrd.value - end},
          std::move(kernel.relocations)};
}

Segment command_line(const std::string& text) {
  if (text.size() > kLongestCommandLine) {
    fail("the kernel's command line has {} characters, and may have {}: shorten --append",
         text.size(), kLongestCommandLine);
  }
  return {kCommandLineAddress, copy_of(bytes_of_text(text)), text.size() + 1};
}

}  // namespace

Checksum BootPlan::checksum() const {
  Checksum sum = twinvm::checksum(serialise(landmarks, mobility));
  for (const Segment& segment : segments) sum = twinvm::checksum(segment.bytes, sum);
  return sum;
}

BootPlan plan_boot(Kernel& kernel, BootSettings settings) {
  check_placement(kernel);
  const Handover handover{memory_map(settings.memory), place_initrd(kernel, settings),
                          settings.initrd.size()};
  const bool is_linux = kernel.protocol == Protocol::linux64;

  if (settings.cpus > 1) rewrite_pauses(kernel);
  const std::string arguments = is_linux ? linux_command_line(settings) : settings.append;
  BootPlan plan{.protocol = kernel.protocol,
                .landmarks = kernel.landmarks,
                .mobility = mobility_of(kernel, handover, arguments)};
  if (!settings.leases_clock) plan.landmarks.clock_cells.reset();
  plan.segments = std::move(kernel.segments);
  plan.segments.push_back({kResetMarkAddress, Bytes(sizeof(std::uint16_t))});
  plan.segments.push_back({kDescriptorsAddress, boot_descriptors()});
  plan.segments.push_back({kPageTablesAddress, page_tables(settings.memory)});
  using devices::acpi::kTablesAddress;
  plan.segments.push_back(
      {kTablesAddress,
       devices::acpi::build_tables(settings.cpus, kTablesAddress, settings.has_watchdog)});
  plan.segments.push_back(command_line(arguments));
  plan.segments.push_back({handover.initrd, std::move(settings.initrd)});

  plan.registers.rip = kernel.entry.value;
  plan.registers.rflags = X86_EFLAGS_FIXED;
  // As if the entry point had been called, so that it can be a C function.
  plan.registers.rsp = kStackTop.value - sizeof(std::uint64_t);
  switch (kernel.protocol) {
    case Protocol::linux64:
      hand_over_to_linux(handover, kernel.setup_header, plan);

      plan.tsc_kilohertz = settings.linux_tsc_kilohertz;
      plan.warm_reset_is_panic = settings.append.find("reboot=") == std::string::npos;
      break;
    case Protocol::multiboot: hand_over_to_multiboot(handover, plan); break;
    case Protocol::elf64:
      plan.registers.rdi = kCommandLineAddress.value;
      plan.registers.rsi = handover.initrd.value;
      plan.registers.rdx = handover.initrd_size;
      plan.registers.rcx = low_memory_end(settings.memory).value;
      break;
  }
  return plan;
}

}  // namespace twinvm::pc
