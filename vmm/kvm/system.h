#pragma once

#include <cstdint>
#include <vector>

#include "base/fd.h"
#include "kvm/cpuid.h"

namespace twinvm::kvm {

/// /dev/kvm, and what every machine made from it has in common.
class System {
 public:
  /// Throws an Error that says why KVM cannot be used.
  System();

  /// The processor that guests see.
  const Cpuid& cpuid() const { return cpuid_; }

  /// The model-specific registers that belong to a processor's saved state.
  const std::vector<std::uint32_t>& saved_msrs() const { return saved_msrs_; }

  const Fd& fd() const { return fd_; }

 private:
  Fd fd_;
  Cpuid cpuid_;
  std::vector<std::uint32_t> saved_msrs_;
};

}  // namespace twinvm::kvm
