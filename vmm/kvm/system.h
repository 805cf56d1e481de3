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

  /// Makes that the processor which a saved guest has seen. Call it before making any machine.
  /// Throws an Error that names the features that this host lacks.
  void imitate(const Cpuid& processor);

  /// The model-specific registers that belong to a processor's saved state.
  const std::vector<std::uint32_t>& saved_msrs() const { return saved_msrs_; }

  const Fd& fd() const { return fd_; }

 private:
  Fd fd_;
  Cpuid cpuid_;
  std::vector<std::uint32_t> saved_msrs_;
};

}  // namespace twinvm::kvm
