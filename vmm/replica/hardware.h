#pragma once

#include <deque>

#include "kvm/vcpu.h"
#include "kvm/vm.h"
#include "replica/memory.h"
#include "x86/unstable.h"

namespace twinvm {

struct Shape {
  unsigned cpus = 1;
  std::uint64_t memory_limit = 0;  ///< All RAM lies below this physical address.
};

/// The processors and RAM of one replica.
struct Hardware {
  Hardware(const kvm::System& system, Shape shape);

  /// Moves a processor past the trap at which it exited, and says what that stands for.
  x86::UnstableInstruction finish_trap(unsigned cpu, x86::Unstable kind);

  kvm::Vm vm;
  GuestMemory memory;
  std::deque<kvm::Vcpu> cpus;
};

}  // namespace twinvm
