#pragma once

#include <vector>

#include "engine/replica/platform.h"
#include "platforms/pc/board.h"
#include "platforms/pc/clock_lease.h"
#include "platforms/pc/exit_counts.h"
#include "platforms/pc/fault_hook.h"
#include "platforms/pc/machine_check.h"
#include "platforms/pc/time_stamp_counter.h"
#include "platforms/pc/tripwire.h"

namespace twinvm::pc {

/// A small PC: its processors' comings and goings, and a Board for everything else.
class PcPlatform : public Platform {
 public:
  /// `hardware` has not run yet.
  PcPlatform(const Configuration& configuration, Hardware& hardware, World& world);

  void load() override;
  void handle(unsigned cpu, const cpu::Exit& exit) override;
  void attend() override;
  Wakeup wakeup() const override;
  bool prepare(unsigned cpu) override;
  bool has_pending(unsigned cpu) const override;
  bool busy(unsigned cpu) const override;
  void set_repeatable(bool repeatable) override;
  bool pass_on(unsigned cpu, PageNumber page, MemoryError error) override;
  bool dies_at_once_of(int signal) const override;
  const std::optional<Outcome>& outcome() const override { return outcome_; }
  Bytes save() const override;
  void restore(ByteView state) override;
  void pages_replaced(std::span<const PageNumber> pages) override;
  std::optional<ProbeWindow> probe_window(unsigned cpu, VirtualAddress site) const override;

  Instant lease_end() const override { return lease_.end(); }
  std::optional<std::uint32_t> uses_of_lease(unsigned cpu) const override {
    return lease_.uses(hardware_.vcpu(cpu));
  }
  void limit_lease(std::uint32_t uses) override { lease_.limit(uses); }
  std::optional<LeaseGate> lease_gate() const override { return lease_.gate(); }
  bool step_back_from_gate(unsigned cpu, const cpu::Exit& exit) override {
    return lease_.step_back(hardware_.vcpu(cpu), exit);
  }

  const Installed& kernel() const { return kernel_; }

  void serialize(auto& archive) {
    archive(board_, tsc_, activities_, fault_hook_, tripwire_, exit_counts_, resetting_, ending_,
            outcome_);
    if (configuration_.monitoring.present) archive(machine_checks_);
    if (configuration_.version >= 2) archive(kernel_, lease_);
  }

 private:
  enum class Activity : std::uint8_t {
    running,
    halted,     ///< Until an interrupt.
    stopped,    ///< Until an NMI or a start-up message.
    congested,  ///< Until the console has room for more.
    held,       ///< Until every processor has stopped for a reset.
    booting,    ///< About to enter the kernel.
  };

  /// What does not change about a processor.
  struct Model {
    cpu::Cpuid cpuid;
    cpu::CpuState reset_state;
  };

  // ---- exits.cpp
  void serve(unsigned cpu, const cpu::PortAccess& access);
  void serve(unsigned cpu, const cpu::MemoryAccess& access);
  void serve(unsigned cpu, const cpu::MsrAccess& access);
  void serve(unsigned cpu, const cpu::Halt& halt);
  void serve(unsigned cpu, const cpu::Crash& crash);
  void emulate(unsigned cpu, const x86::UnstableInstruction& instruction);
  void obey(devices::PowerRequest request);
  bool is_outside_kernel_text(unsigned cpu) const;
  std::uint64_t read_tsc(unsigned cpu);
  void renew_lease();

  // ---- platform.cpp
  void enter_kernel(unsigned cpu);
  void before_event(cpu::Vcpu& vcpu) const;
  void hold_for_reset(unsigned cpu);
  void take_signals(unsigned cpu);
  void take_interrupt(unsigned cpu);
  void take_outside_events();
  bool any_busy() const;
  void end(Outcome outcome);
  void finish_ending();

  const Configuration& configuration_;
  Hardware& hardware_;
  World& world_;
  std::vector<Model> models_;

  Board board_;
  Installed kernel_;
  TimeStampCounter tsc_;
  ClockLease lease_{kernel_, hardware_.memory};
  bool repeatable_ = true;
  std::vector<Activity> activities_;
  std::vector<MachineCheck> machine_checks_;
  FaultHook fault_hook_;
  Tripwire tripwire_{kernel_.landmarks.after_console_write};
  ExitCounts exit_counts_;
  bool resetting_ = false;
  std::optional<Outcome> ending_;  ///< The outcome, while console output has yet to leave.
  std::optional<Outcome> outcome_;
};

}  // namespace twinvm::pc
