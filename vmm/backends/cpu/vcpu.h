#pragma once

#include <cstdint>
#include <optional>

#include "backends/cpu/cpu_state.h"
#include "backends/cpu/cpuid.h"
#include "backends/cpu/exit.h"

namespace twinvm::cpu {

/// What a kernel needs of a processor, and a program does not.
class KernelSupport {
 public:
  virtual ~KernelSupport() = default;

  /// Makes RDMSR and WRMSR exit on every processor of the machine, except for the registers that a
  /// CpuState holds. Otherwise they would answer from clocks, and from state that is not saved.
  virtual void divert_msrs() = 0;

  virtual void interrupt(std::uint8_t vector) = 0;
  virtual void raise_nmi() = 0;

  /// Has the processor take an exception that has no error code, before its next instruction.
  virtual void raise_exception(std::uint8_t vector) = 0;

  /// Empties this processor's TLB. Not enough where the host keeps shadow page tables.
  virtual void flush_tlb() = 0;

  /// The rate of the host's time-stamp counter, if the guest can be given that counter: it must be
  /// steady, the same on all cores, and have an offset that can be set exactly.
  virtual std::optional<unsigned> tsc_kilohertz() const = 0;
  virtual void set_tsc_offset(std::uint64_t offset) = 0;
};

/// One virtual processor. Its general and special registers cost nothing to read or edit.
class Vcpu {
 public:
  Vcpu() = default;
  Vcpu(const Vcpu&) = delete;
  Vcpu& operator=(const Vcpu&) = delete;
  virtual ~Vcpu() = default;

  /// Must precede the first run. Until then it has the System's.
  virtual void set_cpuid(const Cpuid& cpuid) = 0;

  /// Runs until the guest exits or this thread's Alarm kicks.
  virtual Exit run() = 0;

  /// Finishes the instruction that exited, without running another. Until then a read has RIP at
  /// the instruction, and its value in no register. A write may have RIP before or after it, and
  /// registers may be edited without settling.
  ///
  /// Returns false if the instruction needs another exit. The next run() delivers that one.
  virtual bool settle() = 0;

  /// Abandons an unfinished instruction, which may still write guest memory as it goes.
  virtual void abandon() = 0;

  virtual const Registers& regs() const = 0;
  virtual const SpecialRegisters& special() const = 0;
  virtual Registers& edit_regs() = 0;
  virtual SpecialRegisters& edit_special() = 0;

  virtual VectorState vector_state() const = 0;
  virtual void set_vector_state(const VectorState& state) = 0;
  virtual void set_xcr0(std::uint64_t components) = 0;
  virtual void set_msr(std::uint32_t index, std::uint64_t value) = 0;
  virtual Events events() const = 0;

  /// Requires that the processor can settle.
  virtual CpuState save() = 0;
  virtual void restore(const CpuState& state) = 0;

  /// Makes run() return Kicked as soon as the guest can take an interrupt, if the back end can
  /// tell. That point is not repeatable, so it is of no use to a replica that must be
  /// deterministic.
  virtual void stop_when_interruptible(bool /*wanted*/) {}

  /// Throws an Error if the back end runs only programs.
  virtual KernelSupport& kernel() = 0;

  /// Whether it stopped after an instruction faulted and before the handler was entered.
  bool taking_exception() const { return has_exception(events()); }

  bool interrupts_enabled() const;

  /// Whether an interrupt can be delivered before the next instruction. Settles.
  bool interruptible();
};

}  // namespace twinvm::cpu
