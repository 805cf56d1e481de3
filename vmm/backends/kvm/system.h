#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/system.h"
#include "base/fd.h"

namespace twinvm::kvm {

/// The back end that is /dev/kvm.
class System final : public cpu::System {
 public:
  /// Throws an Error that says why KVM cannot be used.
  System();

  void choose(cpu::Level level, bool booted) override;
  void imitate(const cpu::Cpuid& processor) override;
  unsigned address_bits() const override { return host_.address_bits(); }
  std::unique_ptr<cpu::Vm> make_vm(std::uint64_t limit, unsigned cpus) const override;

  /// Whether RDTSC faults in a guest only if it would in the thread that runs it.
  bool shares_counter_switch() const { return shares_counter_switch_; }

  /// The model-specific registers that belong to a processor's saved state.
  const std::vector<std::uint32_t>& saved_msrs() const { return saved_msrs_; }

  const Fd& fd() const { return fd_; }

 private:
  cpu::Cpuid with_intercepts();

  Fd fd_;
  cpu::Cpuid host_;
  bool shares_counter_switch_ = false;
  std::vector<std::uint32_t> saved_msrs_;
};

}  // namespace twinvm::kvm
