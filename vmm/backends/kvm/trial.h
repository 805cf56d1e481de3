#pragma once

// What this host's KVM can do, found by running tiny guests. KVMs differ in ways that no name or
// capability shows: a software one runs ring 3 natively but only part of ring 0.

#include "backends/kvm/system.h"

namespace twinvm::kvm {

/// Only whether /dev/kvm opens and offers what TwinVM needs. It makes no machine.
cpu::Obstacle try_access();

/// Code at ring 3, which is all that `exec` needs. Takes about a millisecond.
cpu::Obstacle try_program();

/// Instructions at ring 0 that every Linux needs and KVM's instruction emulator lacks.
cpu::Obstacle try_kernel();

struct InterceptTrial {
  cpu::Intercepts intercepts;
  bool shares_counter_switch = false;  ///< See System.
};

/// What becomes of RDTSC and CPUID at ring 3.
InterceptTrial try_intercepts(const System& system);

}  // namespace twinvm::kvm
