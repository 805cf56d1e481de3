#pragma once

#include <array>
#include <map>
#include <optional>

#include "kvm/vcpu.h"
#include "replica/memory.h"
#include "x86/unstable.h"

namespace twinvm::pc {

/// Catches RDTSC in a guest's user mode, where no loader has rewritten it.
///
/// With CR4.TSD set it raises #GP, which KVM hands straight to the guest. So the first two bytes of
/// the handler that the IDT names become an OUT to kPort. At that exit the monitor either returns
/// from the fault, or does what the displaced instructions would have done.
class FaultHook {
 public:
  static constexpr std::uint16_t kPort = 0xe8;

  /// Hooks the handler, if the processor has one in long mode, and then sets CR4.TSD. Call it at
  /// every exit: the guest may have changed its IDT, or patched the handler.
  void maintain(kvm::Vcpu& vcpu, GuestMemory& memory);

  /// Serves an exit at kPort. If user mode faulted on an unstable instruction, or on the trap that
  /// stands for one, this leaves the processor after that instruction and returns it.
  std::optional<x86::UnstableInstruction> serve(kvm::Vcpu& vcpu, GuestMemory& memory) const;

  void serialize(auto& archive) { archive(originals_); }

 private:
  static constexpr std::size_t kMostHandlers = 512;
  using Original = std::array<std::uint8_t, 8>;

  bool hook(PhysicalAddress handler, GuestMemory& memory);

  std::map<PhysicalAddress, Original> originals_;
};

}  // namespace twinvm::pc
