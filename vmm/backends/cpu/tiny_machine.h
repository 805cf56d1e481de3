#pragma once

#include "backends/cpu/vm.h"
#include "base/clock.h"

namespace twinvm::cpu {

/// A guest of a few instructions, for finding out what a back end can do on this host. It has no
/// exception handlers, so a fault is a Crash.
class TinyMachine {
 public:
  /// It uses what compilers and kernels do, and then stores the result for ever.
  TinyMachine(const System& system, std::uint8_t ring);

  Vcpu& vcpu() { return vm_->vcpu(0); }

  /// Has it store what CPUID says in EAX instead, and then what RDTSC does, for ever.
  void ask_processor(std::uint32_t leaf);

  Exit run();

  /// Throws an Error unless the guest stores the right result next.
  void run_to_store();

  /// The median time from the guest to the monitor and back.
  Duration measure_exit();

 private:
  std::unique_ptr<Vm> vm_;
};

}  // namespace twinvm::cpu
