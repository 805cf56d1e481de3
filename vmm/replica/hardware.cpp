#include "replica/hardware.h"

#include "replica/virtual_memory.h"

namespace twinvm {

Hardware::Hardware(const kvm::System& system, Shape shape)
    : vm(system), memory(vm, shape.memory_limit) {
  for (unsigned index = 0; index < shape.cpus; ++index) cpus.emplace_back(vm, index);
}

x86::UnstableInstruction Hardware::finish_trap(unsigned cpu, x86::Unstable kind) {
  if (!x86::has_descriptor(kind)) return {kind};
  kvm::Vcpu& vcpu = cpus[cpu];
  vcpu.settle();
  const Bytes descriptor =
      VirtualMemory{memory, vcpu.special()}.read(VirtualAddress{vcpu.regs().rip}, 1);
  const auto instruction = x86::decode_trap(kind, descriptor.empty() ? 0 : descriptor[0]);
  vcpu.edit_regs().rip += instruction.size - x86::kTrapOutSize;
  return instruction;
}

}  // namespace twinvm
