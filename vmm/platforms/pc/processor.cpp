#include "platforms/pc/processor.h"

#include <asm/processor-flags.h>

#include <array>
#include <bit>

#include "backends/cpu/msr.h"
#include "base/error.h"
#include "devices/layout.h"
#include "platforms/pc/memory_map.h"

namespace twinvm::pc {
namespace {

constexpr std::uint64_t kLongModeEnabled = 1 << 8;
constexpr std::uint64_t kBootstrapProcessor = 1 << 8;

/// Linux's boot protocol fixes the last two.
enum Selector : std::uint16_t { kCode32 = 0x08, kCode64 = 0x10, kData = 0x18 };
constexpr std::array<std::uint64_t, 4> kDescriptors{0, 0x00cf'9b00'0000'ffff, 0x00af'9b00'0000'ffff,
                                                    0x00cf'9300'0000'ffff};

cpu::Segment boot_segment(Selector selector) {
  return segment_of(selector, kDescriptors.at(selector / sizeof(std::uint64_t)));
}

cpu::CpuidEntry& leaf(cpu::Cpuid& cpuid, std::uint32_t number) {
  cpu::CpuidEntry* entry = cpuid.find(number);
  return entry != nullptr ? *entry
                          : cpuid.entries.emplace_back(cpu::CpuidEntry{.function = number});
}

}  // namespace

cpu::Cpuid identify(cpu::Cpuid cpuid, unsigned cpu, unsigned count) {
  using namespace cpu::leaf;
  constexpr std::uint32_t kMemoryTypeRanges = 1 << 12;  // MSRs that this PC does not have.
  constexpr std::uint32_t kApicTimerAlwaysRuns = 1 << 2, kInvariantTsc = 1 << 8;
  constexpr std::uint32_t kLineSize = 0xff00, kCacheShape = 0x3fff;
  constexpr unsigned kMostCoresInCacheLeaf = 64;

  // The host's topology gives way to this PC's.
  std::erase_if(cpuid.entries, [](const auto& entry) { return entry.function == kTopology; });
  cpu::CpuidEntry& features = leaf(cpuid, kFeatures);
  features.ebx = (features.ebx & kLineSize) | cpu << 24 | count << 16;
  features.edx &= ~cpu::kCountsProcessors;
  if (count > 1) features.edx |= cpu::kCountsProcessors;
  for (const std::uint32_t number : {kFeatures, kAmdFeatures}) {
    leaf(cpuid, number).edx &= ~kMemoryTypeRanges;
  }
  for (cpu::CpuidEntry& entry : cpuid.entries) {
    if (entry.function == kCaches || entry.function == kAmdCaches) entry.eax &= kCacheShape;
    if (entry.function != kCaches || entry.eax == 0) continue;
    entry.eax |= (std::min(count, kMostCoresInCacheLeaf) - 1) << 26;
  }
  leaf(cpuid, kAmdSizes).ecx = std::bit_width(count - 1) << 12 | (count - 1);
  leaf(cpuid, kPower).eax = kApicTimerAlwaysRuns;
  leaf(cpuid, kAmdPower) = {.function = kAmdPower, .edx = kInvariantTsc};
  return cpuid;
}

void narrow_addresses(cpu::Cpuid& cpuid, PhysicalAddress end, unsigned host_bits) {
  constexpr unsigned kFewestBits = 36, kVirtualBits = 48;
  // Linux's defence against L1TF needs the upper half of the addresses to be empty.
  const unsigned bits = std::max<unsigned>(kFewestBits, std::bit_width(end.value) + 1);
  if (bits > host_bits) {
    fail("the guest's memory needs physical addresses of {} bits, and this host's have {}", bits,
         host_bits);
  }
  leaf(cpuid, cpu::leaf::kAmdSizes).eax = kVirtualBits << 8 | bits;
}

void initialise(cpu::CpuState& state) {
  // Otherwise Linux gives up ERMS on Intel's processors but keeps FSRM, and its memmove goes wrong.
  for (auto& [index, value] : state.msrs) {
    if (index == cpu::msr::kMiscEnable) value |= cpu::msr::kFastStrings;
  }
}

std::uint64_t apic_base(unsigned cpu, bool enabled) {
  return devices::kLocalApicRange.first.value | (enabled ? kApicEnabled : 0) |
         (cpu == 0 ? kBootstrapProcessor : 0);
}

Bytes boot_descriptors() { return copy_of(bytes_of(kDescriptors)); }

cpu::Segment segment_of(std::uint16_t selector, std::uint64_t descriptor) {
  const auto field = [&](unsigned first, unsigned width) -> std::uint32_t {
    return descriptor >> first & ((1U << width) - 1);
  };
  cpu::Segment segment{};
  segment.selector = selector;
  segment.base = field(16, 24) | field(56, 8) << 24;
  segment.limit = field(0, 16) | field(48, 4) << 16;
  segment.type = field(40, 4);
  segment.s = field(44, 1);
  segment.dpl = field(45, 2);
  segment.present = field(47, 1);
  segment.avl = field(52, 1);
  segment.l = field(53, 1);
  segment.db = field(54, 1);
  segment.g = field(55, 1);
  if (segment.g != 0) segment.limit = segment.limit * kPageSize + (kPageSize - 1);
  return segment;
}

cpu::CpuState at_entry(cpu::CpuState state, const BootPlan& plan) {
  constexpr std::uint8_t kBusyTaskState = 11;
  cpu::SpecialRegisters& special = state.special;
  state.regs = plan.registers;
  special.gdt = {.base = kDescriptorsAddress.value, .limit = sizeof kDescriptors - 1};
  special.idt = {};
  special.tr.type = kBusyTaskState;
  special.cs = boot_segment(kCode32);
  special.ds = special.es = special.fs = special.gs = special.ss = boot_segment(kData);
  special.cr0 = X86_CR0_PE | X86_CR0_ET;
  if (plan.protocol == Protocol::multiboot) return state;

  special.cs = boot_segment(kCode64);
  special.cr0 |= X86_CR0_MP | X86_CR0_NE | X86_CR0_PG;
  special.cr3 = kPageTablesAddress.value;
  special.cr4 = X86_CR4_PAE | X86_CR4_OSFXSR | X86_CR4_OSXMMEXCPT;
  special.efer = kLongModeEnabled | kLongModeActive;
  return state;
}

cpu::CpuState at_startup_page(cpu::CpuState state, std::uint8_t page) {
  constexpr unsigned kParagraph = 16;
  state.special.cs.base = address_of(page).value;
  state.special.cs.selector = address_of(page).value / kParagraph;
  state.regs.rip = 0;
  return state;
}

}  // namespace twinvm::pc
