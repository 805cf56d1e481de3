#pragma once

#include <optional>

namespace twinvm::kvm {

/// What KernelSupport::tsc_kilohertz will say, before there is a machine.
std::optional<unsigned> usable_tsc_kilohertz();

/// While it lives, RDTSC faults in this thread, which must therefore read no clock. A software KVM
/// ignores a guest's CR4.TSD, but runs ring 3 under that of the thread.
class CounterOff {
 public:
  CounterOff();
  CounterOff(const CounterOff&) = delete;
  CounterOff& operator=(const CounterOff&) = delete;
  ~CounterOff();
};

}  // namespace twinvm::kvm
