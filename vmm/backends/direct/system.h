#pragma once

#include "backends/cpu/system.h"
#include "base/clock.h"

namespace twinvm::direct {

/// The back end that runs each replica of a program in a confined process of the host.
class System final : public cpu::System {
 public:
  /// Throws an Error if the processor or the kernel is too old.
  System();

  void choose(cpu::Level level, bool booted) override;
  void imitate(const cpu::Cpuid& processor) override;
  std::unique_ptr<cpu::Vm> make_vm(std::uint64_t limit, unsigned cpus) const override;
  cpu::Obstacle obstacle_to_control_faults() const override;

  /// Of all the vector registers that the host has, whether or not the guest is to use them.
  const cpu::XsaveLayout& host_layout() const { return host_layout_; }

 private:
  cpu::Cpuid host_;
  cpu::XsaveLayout host_layout_{host_};
};

}  // namespace twinvm::direct
