#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/raw.h"
#include "kvm/abi.h"

namespace twinvm::kvm {

/// What the CPUID instruction tells a guest.
struct Cpuid {
  static constexpr std::uint64_t kMostEntries = 256;

  std::vector<kvm_cpuid_entry2> entries;

  /// The entry for a leaf, or nullptr.
  kvm_cpuid_entry2* find(std::uint32_t leaf, std::uint32_t subleaf = 0);

  /// The answer to CPUID with these inputs: zeros for a leaf that does not exist.
  kvm_cpuid_entry2 query(std::uint32_t leaf, std::uint32_t subleaf = 0) const;

  /// The state components that XCR0 may enable: x87, SSE and, if the host has it, AVX.
  std::uint64_t xsave_components() const;

  void serialize(auto& archive) {
    std::uint64_t count = entries.size();
    archive(count);
    entries.resize(std::min(count, kMostEntries));
    for (kvm_cpuid_entry2& entry : entries) archive(raw(entry));
  }
};

/// The host's processor without whatever could make two replicas differ: random numbers, the
/// identity of the core, paravirtual clocks, counters, and lazily saved or wider vector state.
/// Both modes use it, so that a guest can change between them.
Cpuid deterministic(Cpuid supported);

/// Names the features that `wanted` has and `offered` lacks.
std::vector<std::string> missing_features(const Cpuid& wanted, const Cpuid& offered);

}  // namespace twinvm::kvm
