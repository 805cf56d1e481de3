#include "kvm/cpuid.h"

#include <cpuid.h>

#include <algorithm>

namespace twinvm::kvm {
namespace {

enum Leaf : std::uint32_t {
  kVendor = 0,
  kFeatures = 1,
  kCacheParameters = 4,
  kMonitor = 5,
  kPower = 6,
  kExtendedFeatures = 7,
  kPerformanceCounters = 0xa,
  kTopology = 0xb,
  kXsave = 0xd,
  kAmdVendor = 0x8000'0000,
  kAmdFeatures = 0x8000'0001,
  kAmdSizes = 0x8000'0008,
  kAmdVirtualisation = 0x8000'000a,
  kAmdCacheParameters = 0x8000'001d,
};

constexpr std::uint32_t kX87SseAvx = 0b111;
constexpr std::uint32_t kAvxComponent = 2;
constexpr std::uint32_t kXsaveSizeWithSse = 576;
constexpr std::uint32_t kXsaveSizeWithAvx = 832;

// Features that <cpuid.h> has no name for.
constexpr std::uint32_t kEnhancedRepMovsb = 1U << 9;
constexpr std::uint32_t kInvpcid = 1U << 10;
constexpr std::uint32_t kSmep = 1U << 7;
constexpr std::uint32_t kSmap = 1U << 20;
constexpr std::uint32_t kFastShortRepMovsb = 1U << 4;
constexpr std::uint32_t kHypervisor = 1U << 31;
constexpr std::uint32_t kRdtscp = 1U << 27;
constexpr std::uint32_t kHyperThreading = 1U << 28;

// Lists of what is kept, so that a feature of a future processor is hidden until it is understood.
constexpr std::uint32_t kKeptFeatures = bit_SSE3 | bit_PCLMUL | bit_SSSE3 | bit_FMA |
                                        bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_MOVBE |
                                        bit_POPCNT | bit_AES | bit_XSAVE | bit_AVX | bit_F16C;
constexpr std::uint32_t kKeptExtendedEbx = bit_FSGSBASE | bit_BMI | bit_AVX2 | kSmep | bit_BMI2 |
                                           kEnhancedRepMovsb | kInvpcid | bit_ADX | kSmap |
                                           bit_CLFLUSHOPT | bit_CLWB | bit_SHA;
constexpr std::uint32_t kKeptExtendedEcx = bit_GFNI | bit_VAES | bit_VPCLMULQDQ;
constexpr std::uint32_t kKeptAmdFeatures = bit_LAHF_LM | bit_ABM | bit_SSE4a | bit_PRFCHW;

bool matches(const kvm_cpuid_entry2& entry, std::uint32_t leaf, std::uint32_t subleaf) {
  const bool indexed = (entry.flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX) != 0;
  return entry.function == leaf && (!indexed || entry.index == subleaf);
}

bool is_hidden(const kvm_cpuid_entry2& entry) {
  switch (entry.function) {
    case kMonitor:
    case kPower:
    case kPerformanceCounters:
    case kTopology:
    case kAmdVirtualisation: return true;
    case kExtendedFeatures: return entry.index != 0;
    case kXsave: return entry.index > kAvxComponent;
    default:
      return (entry.function > kXsave && entry.function < kAmdVendor) ||
             entry.function > kAmdCacheParameters;
  }
}

void restrict_xsave(kvm_cpuid_entry2& entry) {
  if (entry.index == 0) {
    entry.eax &= kX87SseAvx;
    entry.ebx = entry.ecx = entry.eax == kX87SseAvx ? kXsaveSizeWithAvx : kXsaveSizeWithSse;
    entry.edx = 0;
  } else if (entry.index == 1) {
    // XSAVEOPT, XSAVEC and XSAVES write different bytes depending on when the host last switched.
    entry.eax = entry.ebx = entry.ecx = entry.edx = 0;
  }
}

void restrict_features(kvm_cpuid_entry2& entry) {
  constexpr std::uint32_t kCacheShape = 0x3fff;     // Leaves out how many cores share the cache.
  constexpr std::uint32_t kCacheLineSize = 0xff00;  // Leaves out the core's number.
  constexpr std::uint32_t kAddressWidths = 0xffff;
  constexpr std::uint32_t kSavesErrorPointers = 1U << 2;
  switch (entry.function) {
    case kVendor: entry.eax = std::min<std::uint32_t>(entry.eax, kXsave); break;
    case kAmdVendor: entry.eax = std::min<std::uint32_t>(entry.eax, kAmdCacheParameters); break;
    case kFeatures:
      entry.ebx &= kCacheLineSize;
      entry.ecx = (entry.ecx & kKeptFeatures) | kHypervisor;
      entry.edx &= ~kHyperThreading;
      break;
    case kCacheParameters:
    case kAmdCacheParameters: entry.eax &= kCacheShape; break;
    case kExtendedFeatures:
      entry.eax = 0;
      entry.ebx &= kKeptExtendedEbx;
      entry.ecx &= kKeptExtendedEcx;
      entry.edx &= kFastShortRepMovsb;
      break;
    case kXsave: restrict_xsave(entry); break;
    case kAmdFeatures:
      entry.ecx &= kKeptAmdFeatures;
      entry.edx &= ~kRdtscp;
      break;
    case kAmdSizes:
      entry.eax &= kAddressWidths;
      entry.ebx &= kSavesErrorPointers;
      entry.ecx = entry.edx = 0;
      break;
    default: break;
  }
}

/// A software KVM lists little beyond SSE2, although ring 3 runs on the processor itself and its
/// vector state is saved. So what needs no help from KVM is taken from the processor.
void add_unprivileged_features(Cpuid& cpuid) {
  constexpr std::uint32_t kPrivileged = bit_FSGSBASE | kSmep | kInvpcid | kSmap;
  if (cpuid.xsave_components() == 0) return;
  for (const std::uint32_t leaf : {kFeatures, kExtendedFeatures, kAmdFeatures}) {
    kvm_cpuid_entry2* entry = cpuid.find(leaf);
    kvm_cpuid_entry2 host{};
    if (entry == nullptr ||
        !__get_cpuid_count(leaf, 0, &host.eax, &host.ebx, &host.ecx, &host.edx)) {
      continue;
    }
    entry->ecx |= host.ecx;
    if (leaf == kExtendedFeatures) {
      entry->ebx |= host.ebx & ~kPrivileged;
      entry->edx |= host.edx;
    }
  }
}

}  // namespace

kvm_cpuid_entry2* Cpuid::find(std::uint32_t leaf, std::uint32_t subleaf) {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& e) { return matches(e, leaf, subleaf); });
  return found == entries.end() ? nullptr : &*found;
}

kvm_cpuid_entry2 Cpuid::query(std::uint32_t leaf, std::uint32_t subleaf) const {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& e) { return matches(e, leaf, subleaf); });
  return found == entries.end() ? kvm_cpuid_entry2{} : *found;
}

std::uint64_t Cpuid::xsave_components() const { return query(kXsave).eax; }

Cpuid deterministic(Cpuid supported) {
  add_unprivileged_features(supported);
  std::erase_if(supported.entries, is_hidden);
  std::ranges::for_each(supported.entries, restrict_features);
  return supported;
}

}  // namespace twinvm::kvm
