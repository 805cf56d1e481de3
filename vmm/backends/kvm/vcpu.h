#pragma once

#include "backends/cpu/vcpu.h"
#include "backends/kvm/system.h"
#include "base/mapping.h"

struct kvm_run;

namespace twinvm::kvm {

/// Its general and special registers are shared with KVM, and so take no ioctl.
class Vcpu final : public cpu::Vcpu, private cpu::KernelSupport {
 public:
  Vcpu(const System& system, const Fd& machine, unsigned index);

  void set_cpuid(const cpu::Cpuid& cpuid) override;
  cpu::Exit run() override;
  bool settle() override;
  void abandon() override;

  const cpu::Registers& regs() const override;
  const cpu::SpecialRegisters& special() const override;
  cpu::Registers& edit_regs() override;
  cpu::SpecialRegisters& edit_special() override;

  cpu::VectorState vector_state() const override;
  void set_vector_state(const cpu::VectorState& state) override;
  void set_xcr0(std::uint64_t components) override;
  void set_msr(std::uint32_t index, std::uint64_t value) override;
  cpu::Events events() const override;
  cpu::CpuState save() override;
  void restore(const cpu::CpuState& state) override;

  void stop_when_interruptible(bool wanted) override;
  cpu::KernelSupport& kernel() override { return *this; }

 private:
  void divert_msrs() override;
  void interrupt(std::uint8_t vector) override;
  void raise_nmi() override;
  void raise_exception(std::uint8_t vector) override;
  void flush_tlb() override;
  std::optional<unsigned> tsc_kilohertz() const override;
  void set_tsc_offset(std::uint64_t offset) override;

  kvm_run& shared() const { return *reinterpret_cast<kvm_run*>(shared_.bytes().data()); }
  cpu::Exit enter();
  cpu::Exit decode_exit();
  void fetch_registers();

  const System& system_;
  const Fd& machine_;
  Fd fd_;
  Mapping shared_;
  bool unfinished_ = false;
  std::optional<cpu::Exit> undelivered_;
};

}  // namespace twinvm::kvm
