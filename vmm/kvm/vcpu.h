#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"
#include "base/mapping.h"
#include "kvm/cpu_state.h"
#include "kvm/exit.h"
#include "kvm/vm.h"

namespace twinvm::kvm {

/// One virtual processor. General and special registers are shared with KVM and cost no ioctl.
class Vcpu {
 public:
  Vcpu(Vm& vm, unsigned index);

  /// Must precede the first run.
  void set_cpuid(const Cpuid& cpuid);

  /// Runs until the guest exits or this thread's Alarm kicks.
  Exit run();

  /// Finishes the instruction that exited, without running another. Until then RIP may be before or
  /// after it, and a value that it read is in no register. After a write, registers may be edited
  /// without settling.
  ///
  /// Returns false if the instruction needs another exit. The next run() delivers that one.
  bool settle();

  const kvm_regs& regs() const { return shared().s.regs.regs; }
  const kvm_sregs& special() const { return shared().s.regs.sregs; }
  kvm_regs& edit_regs();
  kvm_sregs& edit_special();

  VectorState vector_state() const;
  void set_vector_state(const VectorState& state);
  void set_xcr0(std::uint64_t components);
  std::uint64_t msr(std::uint32_t index) const;
  void set_msr(std::uint32_t index, std::uint64_t value);

  /// Nothing if the offset cannot be set. RDTSC gives the host's counter plus that offset.
  std::optional<unsigned> tsc_kilohertz() const;
  void set_tsc_offset(std::uint64_t offset);

  /// Whether it stopped after an instruction faulted and before the handler was entered.
  bool taking_exception() const;

  bool interrupts_enabled() const;

  /// Whether an interrupt can be delivered before the next instruction. Settles.
  bool interruptible();
  void interrupt(std::uint8_t vector);
  void raise_nmi();

  /// Has the processor take an exception that has no error code, before its next instruction.
  void raise_exception(std::uint8_t vector);

  /// Makes run() return Kicked as soon as the guest can take an interrupt. That point is not
  /// repeatable, so it is of no use to a replica that must be deterministic.
  void stop_when_interruptible(bool wanted) { shared().request_interrupt_window = wanted ? 1 : 0; }

  /// Empties this processor's TLB. Not enough where KVM keeps shadow page tables.
  void flush_tlb();

  /// Requires that the processor can settle.
  CpuState save();

  /// Abandons an unfinished instruction, which may still write guest memory as it goes.
  void abandon();
  void restore(const CpuState& state);

 private:
  kvm_run& shared() const { return *reinterpret_cast<kvm_run*>(shared_.bytes().data()); }
  Exit enter();
  Exit decode_exit();
  void fetch_registers();
  kvm_vcpu_events fetch_events() const;

  const System& system_;
  Fd fd_;
  Mapping shared_;
  bool unfinished_ = false;
  std::optional<Exit> undelivered_;
};

}  // namespace twinvm::kvm
