#pragma once

#include <memory>

#include "backends/cpu/vm.h"
#include "backends/x86/unstable.h"
#include "engine/replica/memory.h"

namespace twinvm {

struct Shape {
  unsigned cpus = 1;
  std::uint64_t memory_limit = 0;  ///< All RAM lies below this physical address.
};

/// The processors and RAM of one replica.
class Hardware {
 public:
  Hardware(const cpu::System& system, Shape shape);

  const cpu::System& system() const { return system_; }
  unsigned cpu_count() const { return cpus_.size(); }
  cpu::Vcpu& vcpu(unsigned cpu) const { return *cpus_.at(cpu); }
  const std::vector<cpu::Vcpu*>& cpus() const { return cpus_; }

  /// Moves a processor past the trap at which it exited, and says what that stands for.
  x86::UnstableInstruction finish_trap(unsigned cpu, x86::Unstable kind) const;

 private:
  const cpu::System& system_;
  std::unique_ptr<cpu::Vm> vm_;
  std::vector<cpu::Vcpu*> cpus_;

 public:
  GuestMemory memory{*vm_};
};

}  // namespace twinvm
