#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/registers.h"
#include "base/format/raw.h"
#include "base/format/version.h"

namespace twinvm::cpu {

namespace leaf {
constexpr std::uint32_t kVendor = 0, kFeatures = 1, kCaches = 4, kMonitor = 5, kPower = 6,
                        kExtendedFeatures = 7, kPerformanceCounters = 0xa, kTopology = 0xb,
                        kXsave = 0xd, kAmdVendor = 0x8000'0000, kAmdFeatures = 0x8000'0001,
                        kBrand = 0x8000'0002, kAmdPower = 0x8000'0007, kAmdSizes = 0x8000'0008,
                        kAmdVirtualisation = 0x8000'000a, kAmdCaches = 0x8000'001d;
}  // namespace leaf

/// In EDX of the leaf of features: EBX says how many processors a package has.
constexpr std::uint32_t kCountsProcessors = 1U << 28;
/// There too: VME and self-snoop. No program can use them, but some software KVMs cannot hide them.
constexpr std::uint32_t kIdleInPrograms = 1U << 1 | 1U << 27;
/// In its ECX.
constexpr std::uint32_t kHasHypervisor = 1U << 31;

/// The answer for one leaf. It is stored as its bytes.
struct CpuidEntry {
  static constexpr std::uint32_t kHasSubleaves = 1;  ///< In `flags`.

  std::uint32_t function, index, flags;
  std::uint32_t eax, ebx, ecx, edx;
  std::array<std::uint32_t, 3> padding;

  /// Leaves it where the instruction does.
  void deliver(Registers& regs) const {
    regs.rax = eax;
    regs.rbx = ebx;
    regs.rcx = ecx;
    regs.rdx = edx;
  }
};

/// What the processor that runs this code says: zeros for a leaf that it does not have.
CpuidEntry ask_processor(std::uint32_t number, std::uint32_t subleaf = 0);

/// The state components that the host has enabled, or 0 if it has no XSAVE.
std::uint64_t host_xcr0();

/// The instructions that a program can run as they are, because the back end steps in.
struct Intercepts {
  bool rdtsc = false;   ///< It faults under CR4.TSD, and so does RDTSCP.
  bool cpuid = false;   ///< It gives the guest's answers, not the host's.
  bool xgetbv = false;  ///< It needs no help: the guest has all the components that the host has.

  void serialize(auto& archive) { archive(rdtsc, cpuid, xgetbv); }
};

/// A guest's processor: what the CPUID instruction tells it, and what else it relies on.
struct Cpuid {
  static constexpr std::uint64_t kMostEntries = 256;

  std::vector<CpuidEntry> entries;
  Intercepts intercepts;
  bool for_program = false;  ///< See CpuState::of_program.

  /// The entry for a leaf, or nullptr.
  CpuidEntry* find(std::uint32_t number, std::uint32_t subleaf = 0);

  /// The answer to CPUID with these inputs: zeros for a leaf that does not exist.
  CpuidEntry query(std::uint32_t number, std::uint32_t subleaf = 0) const;

  /// The state components that XCR0 may enable: x87, SSE, AVX and AVX-512 at most.
  std::uint64_t xsave_components() const;
  bool has_avx512() const;
  bool is_amd() const;

  /// The width of a physical address.
  unsigned address_bits() const { return query(leaf::kAmdSizes).eax & UINT8_MAX; }

  void serialize(auto& archive) {
    std::uint64_t count = entries.size();
    archive(count);
    entries.resize(std::min(count, kMostEntries));
    for (CpuidEntry& entry : entries) archive(raw(entry));
    since(2, archive, intercepts, for_program);
  }
};

/// The host's processor without whatever could make two replicas differ: random numbers, the
/// identity of the core, paravirtual clocks, counters, lazily saved state, and AMX.
/// Both modes use it, so that a guest can change between them.
Cpuid deterministic(Cpuid supported);

/// `--cpu`: all that the host has, or just a level of the x86-64 psABI.
enum class Level { v2, v3, v4, host };

/// Throws an Error that lists the names.
Level parse_level(std::string_view text);
std::string_view name_of(Level level);

/// Throws an Error that names the features of the level that `host` lacks.
Cpuid limit_to(Level level, Cpuid host);

/// Without what only a kernel could use, or must enable, so that any back end can offer it.
Cpuid without_privileged_features(Cpuid cpuid);

/// Marks a processor that was limited to `level` as a program's.
Cpuid for_program(Cpuid cpuid, Level level);

/// Leaves only these state components, with the size and the instructions that go with them.
void keep_components(Cpuid& cpuid, std::uint64_t components);

/// Names the features that `wanted` has and `offered` lacks.
std::vector<std::string> missing_features(const Cpuid& wanted, const Cpuid& offered);

}  // namespace twinvm::cpu
