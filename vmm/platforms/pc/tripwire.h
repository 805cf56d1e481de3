#pragma once

#include <optional>

#include "backends/cpu/vcpu.h"
#include "engine/replica/memory.h"

namespace twinvm::pc {

/// Makes the guest exit the next time that it reaches an address, by way of a HLT that is there
/// only until then. An exit is the cheap and prompt way to deliver an interrupt deterministically.
class Tripwire {
 public:
  /// `address` must outlive it. While that is empty, it never trips.
  explicit Tripwire(const std::optional<VirtualAddress>& address) : address_(address) {}

  /// The kernel has been loaded afresh.
  void forget() {
    place_.reset();
    original_ = 0;
  }

  void arm(const cpu::Vcpu& vcpu, GuestMemory& memory);

  /// If the HLT that a processor has just passed was this one, takes it out, moves the processor
  /// back and returns true.
  bool reset_if_tripped(cpu::Vcpu& vcpu, GuestMemory& memory);

  void serialize(auto& archive) { archive(place_, original_); }

 private:
  const std::optional<VirtualAddress>& address_;
  std::optional<PhysicalAddress> place_;  ///< Set while it is armed.
  std::uint8_t original_ = 0;
};

}  // namespace twinvm::pc
