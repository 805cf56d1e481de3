#pragma once

// What this host's KVM can do, found by running tiny guests. KVMs differ in ways that no name or
// capability shows: a software one runs ring 3 natively but only part of ring 0.

#include <optional>
#include <string>

#include "base/clock.h"
#include "kvm/system.h"

namespace twinvm::kvm {

/// Why a trial failed, in words for the user. Empty if it passed.
using Obstacle = std::optional<std::string>;

/// Only whether /dev/kvm opens and offers what TwinVM needs. It makes no machine.
Obstacle try_access();

/// Code at ring 3, which is all that `exec` needs. Takes about a millisecond.
Obstacle try_program();

/// Instructions at ring 0 that every Linux needs and KVM's instruction emulator lacks.
Obstacle try_kernel();

struct InterceptTrial {
  Intercepts intercepts;
  bool shares_counter_switch = false;  ///< See System.
};

/// What becomes of RDTSC and CPUID at ring 3.
InterceptTrial try_intercepts(const System& system);

/// The median time from ring 3 to the monitor and back. Throws an Error if programs cannot run.
Duration measure_exit();

}  // namespace twinvm::kvm
