#pragma once

#include <array>
#include <map>
#include <optional>

#include "backends/cpu/vcpu.h"
#include "backends/x86/unstable.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm::pc {

/// Catches RDTSC in a guest's user mode, where no loader has rewritten it.
///
/// With CR4.TSD set it raises #GP, which KVM hands straight to the guest. So the first byte of the
/// handler that the IDT names becomes HLT, the only exit that short. There the monitor either
/// returns from the fault, or does what the displaced instruction would have done.
class FaultHook {
 public:
  /// Hooks the handler, if the processor has one in long mode, and then sets CR4.TSD. Call it at
  /// every exit: the guest may have changed its IDT, or patched the handler.
  void maintain(cpu::Vcpu& vcpu, GuestMemory& memory);

  /// Whether the HLT that a processor has just passed is a hook.
  bool caught(const cpu::Vcpu& vcpu) const;

  /// If user mode faulted on an unstable instruction, or on the trap that stands for one, this
  /// leaves the processor after that instruction and returns it.
  std::optional<x86::UnstableInstruction> serve(cpu::Vcpu& vcpu, GuestMemory& memory) const;

  void serialize(auto& archive) { archive(originals_); }

 private:
  static constexpr std::size_t kMostHandlers = 512;
  using Original = std::array<std::uint8_t, 5>;

  bool hook(VirtualAddress handler, const VirtualMemory& view, GuestMemory& memory);

  std::map<VirtualAddress, Original> originals_;
};

}  // namespace twinvm::pc
