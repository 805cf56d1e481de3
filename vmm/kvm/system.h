#pragma once

#include <cstdint>
#include <vector>

#include "base/fd.h"
#include "kvm/xsave_layout.h"

namespace twinvm::kvm {

/// /dev/kvm, and what every machine made from it has in common.
class System {
 public:
  /// Throws an Error that says why KVM cannot be used.
  System();

  /// The processor that guests see.
  const Cpuid& cpuid() const { return cpuid_; }
  const XsaveLayout& xsave_layout() const { return xsave_layout_; }

  // Call one of these before making any machine. They throw an Error that names the features that
  // this host lacks.

  /// Chooses the processor of a new guest.
  void choose(Level level, bool booted);

  /// Makes it the processor which a saved guest has seen.
  void imitate(const Cpuid& processor);

  /// Whether RDTSC faults in a guest only if it would in the thread that runs it.
  bool shares_counter_switch() const { return shares_counter_switch_; }

  /// The model-specific registers that belong to a processor's saved state.
  const std::vector<std::uint32_t>& saved_msrs() const { return saved_msrs_; }

  const Fd& fd() const { return fd_; }

 private:
  Cpuid with_intercepts();
  void adopt(Cpuid processor);

  Fd fd_;
  Cpuid host_;
  Cpuid cpuid_;
  XsaveLayout xsave_layout_{cpuid_};
  bool shares_counter_switch_ = false;
  std::vector<std::uint32_t> saved_msrs_;
};

}  // namespace twinvm::kvm
