#include "engine/replica/hardware.h"

#include "engine/replica/virtual_memory.h"

namespace twinvm {

Hardware::Hardware(const cpu::System& system, Shape shape)
    : system_(system),
      vm_(system.make_vm(round_up(shape.memory_limit, kHugePageSize), shape.cpus)) {
  for (unsigned index = 0; index < shape.cpus; ++index) cpus_.push_back(&vm_->vcpu(index));
}

x86::UnstableInstruction Hardware::finish_trap(unsigned cpu, x86::Unstable kind) const {
  if (!x86::has_descriptor(kind)) return {kind};
  cpu::Vcpu& trapped = vcpu(cpu);
  trapped.settle();
  const Bytes descriptor =
      VirtualMemory{memory, trapped.special()}.read(VirtualAddress{trapped.regs().rip}, 1);
  const auto instruction = x86::decode_trap(kind, descriptor.empty() ? 0 : descriptor[0]);
  trapped.edit_regs().rip += instruction.size - x86::kTrapOutSize;
  return instruction;
}

}  // namespace twinvm
