#include <asm/processor-flags.h>
#include <fmt/core.h>

#include "backends/cpu/xsave_layout.h"
#include "engine/replica/virtual_memory.h"
#include "platforms/process/processors.h"
#include "tools/gdb/inferior.h"

namespace twinvm::gdb {
namespace {

class PcInferior final : public Inferior {
 public:
  explicit PcInferior(Replica& replica) : replica_(replica) {}

  bool booted() const override { return true; }
  const cpu::Cpuid& processor() const override { return replica_.hardware().system().cpuid(); }

  std::vector<Thread> threads() const override {
    std::vector<Thread> all;
    for (unsigned cpu = 0; cpu < replica_.hardware().cpu_count(); ++cpu) {
      const bool busy = replica_.platform().busy(cpu);
      all.push_back({cpu + 1, fmt::format("CPU {}{}", cpu, busy ? "" : ", halted")});
    }
    return all;
  }

  ThreadId running() const override { return replica_.turn().value() + 1; }

  Registers registers(ThreadId thread) const override {
    const cpu::Vcpu& vcpu = vcpu_of(thread);
    return {vcpu.regs(), vcpu.special(), vcpu.vector_state()};
  }

  void set_registers(ThreadId thread, const Registers& registers) override {
    cpu::Vcpu& vcpu = vcpu_of(thread);
    if (!same_bytes(bytes_of(registers.vector), bytes_of(vcpu.vector_state()))) {
      vcpu.set_vector_state(cpu::canonical(registers.vector));
    }
    if (!same_bytes(bytes_of(registers.special), bytes_of(vcpu.special()))) {
      vcpu.edit_special() = registers.special;
    }
    vcpu.edit_regs() = registers.general;
    vcpu.settle();
  }

  Bytes read(ThreadId thread, VirtualAddress address, std::size_t size) override {
    return memory_of(thread).read(address, size);
  }

  bool write(ThreadId thread, VirtualAddress address, ByteView bytes) override {
    std::vector<PhysicalAddress> places;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      const auto place = memory_of(thread).translate(address + i);
      if (!place) return false;
      places.push_back(*place);
    }
    for (std::size_t i = 0; i < bytes.size(); ++i)
      replica_.memory().edit(places[i], 1)[0] = bytes[i];
    return true;
  }

  /// In user mode a HLT is a fault, which goes to the guest's kernel.
  bool may_trap(ThreadId thread, VirtualAddress address) const override {
    if ((vcpu_of(thread).special().cr0 & X86_CR0_PG) == 0) return true;
    const auto region = memory_of(thread).region_of(address);
    return !region || !region->user;
  }

  std::optional<PhysicalAddress> trap_place(VirtualAddress address) const override {
    return may_trap(running(), address) ? memory_of(running()).translate(address) : std::nullopt;
  }

  bool undo_trap(const cpu::Exit& exit,
                 const std::function<bool(VirtualAddress)>& trapped) override {
    cpu::Vcpu& vcpu = replica_.vcpu();
    const VirtualAddress before{vcpu.regs().rip - 1};
    if (!std::holds_alternative<cpu::Halt>(exit) || !trapped(before)) return false;
    vcpu.edit_regs().rip = before.value;
    return true;
  }

  bool exiting() override { return false; }

 private:
  cpu::Vcpu& vcpu_of(ThreadId thread) const { return replica_.hardware().vcpu(thread - 1); }
  VirtualMemory memory_of(ThreadId thread) const {
    return {replica_.memory(), with_kernel_tables(replica_.memory(), vcpu_of(thread).special())};
  }

  Replica& replica_;
};

}  // namespace

std::unique_ptr<Inferior> inspect(Replica& replica, FileReader read_file) {
  auto program = inspect_program(replica, std::move(read_file));
  return program ? std::move(program) : std::make_unique<PcInferior>(replica);
}

}  // namespace twinvm::gdb
