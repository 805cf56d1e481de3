#pragma once

// How a processor identifies itself, and the states in which it starts.

#include "backends/cpu/cpu_state.h"
#include "backends/cpu/cpuid.h"
#include "platforms/pc/loader/boot_plan.h"

namespace twinvm::pc {

constexpr std::uint64_t kLongModeActive = 1 << 10;  ///< In EFER.
constexpr std::uint64_t kApicEnabled = 1 << 11;     ///< In IA32_APIC_BASE.

/// `cpuid` for one of `count` cores in a single package.
cpu::Cpuid identify(cpu::Cpuid cpuid, unsigned cpu, unsigned count);

/// Shows physical addresses as no wider than RAM up to `end` needs, so that the guest fits any host
/// that can hold it. Throws an Error if this host's `host_bits` are too few.
void narrow_addresses(cpu::Cpuid& cpuid, PhysicalAddress end, unsigned host_bits);

/// What firmware would do to a processor that has just been reset.
void initialise(cpu::CpuState& state);

/// IA32_APIC_BASE. The APIC cannot be moved.
std::uint64_t apic_base(unsigned cpu, bool enabled);

/// The GDT that belongs at kDescriptorsAddress.
Bytes boot_descriptors();

/// What loading `selector` puts into a segment register, if its table holds `descriptor`.
cpu::Segment segment_of(std::uint16_t selector, std::uint64_t descriptor);

// These take the state of a processor that has just been reset.

/// At the kernel's first instruction.
cpu::CpuState at_entry(cpu::CpuState state, const BootPlan& plan);
/// In real mode, at the page that a start-up message named.
cpu::CpuState at_startup_page(cpu::CpuState state, std::uint8_t page);

}  // namespace twinvm::pc
