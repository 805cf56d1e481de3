#include "backends/cpu/cpuid.h"

#include <cpuid.h>

#include <algorithm>

#include "backends/cpu/xsave_layout.h"

namespace twinvm::cpu {
namespace {

// Features that <cpuid.h> has no name for.
constexpr std::uint32_t kEnhancedRepMovsb = 1U << 9;
constexpr std::uint32_t kInvpcid = 1U << 10;
constexpr std::uint32_t kSmep = 1U << 7;
constexpr std::uint32_t kSmap = 1U << 20;
constexpr std::uint32_t kFastShortRepMovsb = 1U << 4;
constexpr std::uint32_t kAvx512Intersect = 1U << 8;
constexpr std::uint32_t kRdtscp = 1U << 27;
// In subleaf 1 of the extended features.
constexpr std::uint32_t kSha512Sm3Sm4 = 0b111, kFastStrings = 0b111 << 10, kAvxIfma = 1U << 23;
constexpr std::uint32_t kAvxVnniInt8 = 1U << 4, kAvxNeConvert = 1U << 5, kAvxVnniInt16 = 1U << 10;

constexpr std::uint32_t kPrivileged = bit_FSGSBASE | kSmep | kInvpcid | kSmap;

constexpr std::uint32_t kAvx512Ebx =
    bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
constexpr std::uint32_t kAvx512Ecx =
    bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ;
constexpr std::uint32_t kAvx512Edx = kAvx512Intersect | bit_AVX512FP16;

// Lists of what is kept, so that a feature of a future processor is hidden until it is understood.
constexpr std::uint32_t kKeptFeatures = bit_SSE3 | bit_PCLMUL | bit_SSSE3 | bit_FMA |
                                        bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_MOVBE |
                                        bit_POPCNT | bit_AES | bit_XSAVE | bit_AVX | bit_F16C;
constexpr std::uint32_t kKeptExtendedEbx = bit_FSGSBASE | bit_BMI | bit_AVX2 | kSmep | bit_BMI2 |
                                           kEnhancedRepMovsb | kInvpcid | bit_ADX | kSmap |
                                           bit_CLFLUSHOPT | bit_CLWB | bit_SHA | kAvx512Ebx;
constexpr std::uint32_t kKeptExtendedEcx = bit_GFNI | bit_VAES | bit_VPCLMULQDQ | kAvx512Ecx;
constexpr std::uint32_t kKeptExtendedEdx = kFastShortRepMovsb | kAvx512Edx;
constexpr std::uint32_t kKeptLaterEax =
    kSha512Sm3Sm4 | bit_AVXVNNI | bit_AVX512BF16 | kFastStrings | kAvxIfma;
constexpr std::uint32_t kKeptLaterEdx = kAvxVnniInt8 | kAvxNeConvert | kAvxVnniInt16;
constexpr std::uint32_t kKeptAmdFeatures =
    bit_LAHF_LM | bit_ABM | bit_SSE4a | bit_PRFCHW | bit_XOP | bit_FMA4 | bit_TBM;

bool matches(const CpuidEntry& entry, std::uint32_t number, std::uint32_t subleaf) {
  const bool indexed = (entry.flags & CpuidEntry::kHasSubleaves) != 0;
  return entry.function == number && (!indexed || entry.index == subleaf);
}

bool is_hidden(const CpuidEntry& entry) {
  switch (entry.function) {
    case leaf::kMonitor:
    case leaf::kPower:
    case leaf::kPerformanceCounters:
    case leaf::kAmdVirtualisation: return true;
    case leaf::kExtendedFeatures: return entry.index > 1;
    // XSAVEOPT, XSAVEC and XSAVES write other bytes depending on when the host last switched. Zeros
    // would not hide them: a software KVM fills in this subleaf if it is there.
    case leaf::kXsave: return entry.index == 1;
    default:
      return (entry.function > leaf::kXsave && entry.function < leaf::kAmdVendor) ||
             entry.function > leaf::kAmdCaches;
  }
}

void restrict_features(CpuidEntry& entry) {
  constexpr std::uint32_t kLineSizeAndCount = 0xff'ff00;  // Leaves out the core's number.
  constexpr std::uint32_t kAddressWidths = 0xffff;
  constexpr std::uint32_t kSavesErrorPointers = 1U << 2;
  const bool first = entry.index == 0;
  switch (entry.function) {
    case leaf::kVendor: entry.eax = std::min(entry.eax, leaf::kXsave); break;
    case leaf::kAmdVendor: entry.eax = std::min(entry.eax, leaf::kAmdCaches); break;
    case leaf::kFeatures:
      entry.ebx &= kLineSizeAndCount;
      entry.ecx = (entry.ecx & kKeptFeatures) | kHasHypervisor;
      break;
    case leaf::kExtendedFeatures:
      // Some software KVMs give the processor's count of subleaves, whatever they are told.
      entry.eax = first ? ask_processor(entry.function).eax : entry.eax & kKeptLaterEax;
      entry.ebx &= first ? kKeptExtendedEbx : 0;
      entry.ecx &= first ? kKeptExtendedEcx : 0;
      entry.edx &= first ? kKeptExtendedEdx : kKeptLaterEdx;
      break;
    case leaf::kTopology:
    case leaf::kXsave: entry.edx = 0; break;
    case leaf::kAmdFeatures:
      entry.ecx &= kKeptAmdFeatures;
      entry.edx &= ~kRdtscp;
      break;
    case leaf::kAmdSizes:
      entry.eax &= kAddressWidths;
      entry.ebx &= kSavesErrorPointers;
      entry.edx = 0;
      break;
    default: break;
  }
}

/// A software KVM lists little beyond SSE2, although ring 3 runs on the processor itself and its
/// vector state is saved. So what needs no help from KVM is taken from the processor.
void add_unprivileged_features(Cpuid& cpuid) {
  if (cpuid.xsave_components() == 0) return;
  for (CpuidEntry& entry : cpuid.entries) {
    const bool extended = entry.function == leaf::kExtendedFeatures;
    if (!extended && entry.function != leaf::kFeatures && entry.function != leaf::kAmdFeatures)
      continue;
    const CpuidEntry host = ask_processor(entry.function, entry.index);
    entry.ecx |= host.ecx;
    if (!extended) continue;
    entry.eax |= host.eax;
    entry.ebx |= host.ebx & ~kPrivileged;
    entry.edx |= host.edx;
  }
}

/// KVM leaves the processor's name and topology to the monitor. Libraries choose their kernels,
/// block sizes and numbers of threads by them, and so the order in which they round.
void add_description(Cpuid& cpuid) {
  constexpr std::uint32_t kBrandLeaves = 3, kTopologyLevels = 3;
  for (std::uint32_t number = leaf::kBrand; number < leaf::kBrand + kBrandLeaves; ++number) {
    if (CpuidEntry* entry = cpuid.find(number)) *entry = ask_processor(number);
  }
  cpuid.find(leaf::kFeatures)->edx |= ask_processor(leaf::kFeatures).edx & kCountsProcessors;
  std::erase_if(cpuid.entries, [](const auto& entry) { return entry.function == leaf::kTopology; });
  for (std::uint32_t level = 0; level < kTopologyLevels; ++level) {
    cpuid.entries.emplace_back(ask_processor(leaf::kTopology, level)).flags =
        CpuidEntry::kHasSubleaves;
  }
}

}  // namespace

CpuidEntry ask_processor(std::uint32_t number, std::uint32_t subleaf) {
  CpuidEntry answer{.function = number, .index = subleaf};
  __get_cpuid_count(number, subleaf, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
  return answer;
}

[[gnu::target("xsave")]] std::uint64_t host_xcr0() {
  static const bool enabled = (ask_processor(leaf::kFeatures).ecx & bit_OSXSAVE) != 0;
  return enabled ? __builtin_ia32_xgetbv(0) : 0;
}

CpuidEntry* Cpuid::find(std::uint32_t number, std::uint32_t subleaf) {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& e) { return matches(e, number, subleaf); });
  return found == entries.end() ? nullptr : &*found;
}

CpuidEntry Cpuid::query(std::uint32_t number, std::uint32_t subleaf) const {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& e) { return matches(e, number, subleaf); });
  return found == entries.end() ? CpuidEntry{} : *found;
}

std::uint64_t Cpuid::xsave_components() const { return query(leaf::kXsave).eax; }

bool Cpuid::has_avx512() const { return (xsave_components() & VectorState::kAvx512) != 0; }

bool Cpuid::is_amd() const { return query(leaf::kVendor).ebx == signature_AMD_ebx; }

void keep_components(Cpuid& cpuid, std::uint64_t components) {
  components &= cpuid.xsave_components();
  std::erase_if(cpuid.entries, [&](const CpuidEntry& entry) {
    return entry.function == leaf::kXsave && (components >> std::min(entry.index, 63U) & 1) == 0;
  });
  if (CpuidEntry* entry = cpuid.find(leaf::kXsave)) {
    entry->eax = components;
    entry->ebx = entry->ecx = (components & VectorState::kAvx) != 0
                                  ? XsaveLayout{cpuid}.size()
                                  : offsetof(VectorState, ymm_high);
  }
  if (cpuid.has_avx512()) return;
  if (CpuidEntry* entry = cpuid.find(leaf::kExtendedFeatures)) {
    entry->ebx &= ~kAvx512Ebx;
    entry->ecx &= ~kAvx512Ecx;
    entry->edx &= ~kAvx512Edx;
  }
  if (CpuidEntry* entry = cpuid.find(leaf::kExtendedFeatures, 1)) entry->eax &= ~bit_AVX512BF16;
}

Cpuid without_privileged_features(Cpuid cpuid) {
  constexpr std::uint32_t kOfEveryProcessor = 0x078b'fbfd;
  constexpr std::uint32_t kFastFxsaveAndGibPages = 1U << 25 | 1U << 26;
  cpuid.find(leaf::kFeatures)->edx &= kOfEveryProcessor | kCountsProcessors | kIdleInPrograms;
  cpuid.find(leaf::kExtendedFeatures)->ebx &= ~kPrivileged;
  // AMD repeats the first word here, and has VME in the same place.
  cpuid.find(leaf::kAmdFeatures)->edx &= ~(kFastFxsaveAndGibPages | (~kOfEveryProcessor & 0xff));
  return cpuid;
}

Cpuid for_program(Cpuid cpuid, Level level) {
  cpuid.for_program = true;
  cpuid.intercepts.xgetbv = level == Level::host && cpuid.xsave_components() == host_xcr0();
  return cpuid;
}

Cpuid deterministic(Cpuid supported) {
  add_unprivileged_features(supported);
  add_description(supported);
  std::erase_if(supported.entries, is_hidden);
  std::ranges::for_each(supported.entries, restrict_features);
  // The probe stores mask registers whole, which takes AVX512BW.
  const bool wide = (supported.query(leaf::kExtendedFeatures).ebx & bit_AVX512BW) != 0;
  keep_components(supported, VectorState::kX87 | VectorState::kSse | VectorState::kAvx |
                                 (wide ? VectorState::kAvx512 : 0));
  return supported;
}

}  // namespace twinvm::cpu
