#pragma once

#include "backends/cpu/vcpu.h"
#include "backends/direct/context.h"
#include "backends/direct/page_walk.h"

namespace twinvm::direct {

class Sandbox;
class Vm;
struct Space;

/// A processor whose ring 3 is a thread of the sandbox. Of ring 0 it emulates just enough to get
/// from a system call or an exception to the OUT that a program's platform has put there.
class Vcpu final : public cpu::Vcpu {
 public:
  Vcpu(Vm& vm, unsigned index);
  Vcpu(const Vcpu&) = delete;
  Vcpu& operator=(const Vcpu&) = delete;
  ~Vcpu() override;

  void set_cpuid(const cpu::Cpuid& cpuid) override { cpuid_ = cpuid; }
  cpu::Exit run() override;
  bool settle() override;
  void abandon() override { reading_.reset(); }

  const cpu::Registers& regs() const override { return state_.regs; }
  const cpu::SpecialRegisters& special() const override { return state_.special; }
  cpu::Registers& edit_regs() override { return state_.regs; }
  cpu::SpecialRegisters& edit_special() override { return state_.special; }

  cpu::VectorState vector_state() const override;
  void set_vector_state(const cpu::VectorState& state) override;
  void set_xcr0(std::uint64_t components) override { state_.xcr0 = components; }
  void set_msr(std::uint32_t index, std::uint64_t value) override;
  cpu::Events events() const override { return state_.events; }
  cpu::CpuState save() override;
  void restore(const cpu::CpuState& state) override;

  cpu::KernelSupport& kernel() override;

  /// Takes the vector registers out of the sandbox.
  void leave_sandbox() { set_vector_state(vector_state()); }

 private:
  /// Empty if the guest goes on.
  using Step = std::optional<cpu::Exit>;

  // ---- vcpu.cpp: running the thread, and what its signals mean
  Sandbox& sandbox() const;
  Step run_thread();
  Step on_stop(const Stop& stop);
  Step on_system_call(const Stop& stop);
  Step on_page_fault(const Stop& stop);
  Step on_bus_error(const Stop& stop);
  bool uses_hidden_components() const;

  // ---- emulation.cpp: what the processor would have done
  Step enter_system_call();
  Step take_exception(std::uint8_t vector, std::uint32_t error_code);
  Step emulate_refused(std::uint32_t error_code);
  Step emulate_kernel();
  Step emulate_port_access(ByteView code);
  Step emulate_store(PhysicalAddress address);
  void emulate_cpuid();
  bool may_use_port(std::uint8_t port) const;
  std::uint64_t msr(std::uint32_t index) const;

  PageWalk tables() const;
  ByteView fetch();
  void pass(std::size_t instruction_size);

  Vm& vm_;
  unsigned index_;
  cpu::Cpuid cpuid_;
  cpu::CpuState state_;
  Space* space_ = nullptr;     ///< In which it ran last.
  Context* holder_ = nullptr;  ///< Has the vector registers, if `state_` has not.
  std::array<std::uint8_t, 15> code_{};
  std::uint64_t data_ = 0;              ///< Of the last exit.
  std::optional<std::size_t> reading_;  ///< The size of the unfinished IN that it is for.
  VirtualAddress last_fault_;
  unsigned repeats_ = 0;  ///< Of that fault, with no other stop between.
};

}  // namespace twinvm::direct
