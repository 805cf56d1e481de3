// What the PC does at each kind of exit.

#include <asm/processor-flags.h>

#include <algorithm>

#include "backends/cpu/msr.h"
#include "backends/cpu/registers.h"
#include "backends/x86/xsave.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "platforms/guest_request.h"
#include "platforms/pc/memory_map.h"
#include "platforms/pc/platform.h"
#include "platforms/pc/processor.h"
#include "platforms/pc/xsave_traps.h"

namespace twinvm::pc {
namespace {

using x86::Unstable;

constexpr int kPanicStatus = 1;
constexpr std::uint16_t kWarmResetMark = 0x1234;

std::uint64_t random_word(World& world) {
  std::uint64_t value = 0;
  WorldEntropy{world}.fill(writable_bytes_of(value));
  return value;
}

void write_cr4(cpu::Vcpu& vcpu, std::uint64_t value) {
  // TSD is the FaultHook's.
  const std::uint64_t cr4 = (value & ~X86_CR4_TSD) | (vcpu.special().cr4 & X86_CR4_TSD);
  // A driver that may reach every port from user mode still may not do this.
  if (vcpu.special().ss.dpl == 0 && cr4 != vcpu.special().cr4) vcpu.edit_special().cr4 = cr4;
}

}  // namespace

void PcPlatform::handle(unsigned cpu, const cpu::Exit& exit) {
  if (configuration_.count_exits) exit_counts_.count(exit, fault_hook_.caught(hardware_.vcpu(cpu)));
  // Recovery may have put any other trap into the past, where it must change nothing else.
  const auto* port = std::get_if<cpu::PortAccess>(&exit);
  const auto trap = port != nullptr ? x86::trap_at_port(port->port) : std::nullopt;
  const bool renews = !trap || (trap == Unstable::rdtsc && !is_outside_kernel_text(cpu));
  std::visit(Overloaded{[](const cpu::Kicked&) {}, [&](const auto& cause) { serve(cpu, cause); }},
             exit);
  if (!ending_) fault_hook_.maintain(hardware_.vcpu(cpu), hardware_.memory);
  if (renews) renew_lease();
  // Linux starts the transmitter with interrupts off. If the interrupt had to wait for a
  // rendezvous, a hang-up or a power-off could come first and discard the output.
  if (!std::holds_alternative<cpu::Halt>(exit) && board_.uart_interrupts() &&
      board_.interrupts().has_interrupt(cpu)) {
    tripwire_.arm(hardware_.vcpu(cpu), hardware_.memory);
  }
  finish_ending();
}

void PcPlatform::serve(unsigned cpu, const cpu::PortAccess& access) {
  if (const auto kind = x86::trap_at_port(access.port); kind && access.write) {
    if (*kind == Unstable::rdtsc) tsc_.lift_trap(cpu);
    return emulate(cpu, hardware_.finish_trap(cpu, *kind));
  }

  if (access.port == x86::kXsavePort && access.write)
    return serve_xsave_trap(kernel_.landmarks, hardware_, cpu);
  if (access.port == x86::kDicePort && access.write && kernel_.landmarks.lasting_code &&
      configuration_.version >= 2 && hardware_.vcpu(cpu).special().ss.dpl == 0) {
    return x86::deliver({Unstable::rdtsc}, random_word(world_), hardware_.vcpu(cpu).edit_regs());
  }
  board_.access(access);
  obey(board_.take_power_request());
  if (Console& console = board_.console(); access.write && console.congested()) {
    console.flush(world_);
    if (console.congested()) activities_[cpu] = Activity::congested;
  }
}

void PcPlatform::serve(unsigned cpu, const cpu::MemoryAccess& access) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  const std::uint8_t priority = board_.interrupts().cr8(cpu);
  board_.access(cpu, access);
  // CR8 is another name for the local APIC's task priority.
  if (board_.interrupts().cr8(cpu) != priority)
    vcpu.edit_special().cr8 = board_.interrupts().cr8(cpu);
}

/// Other than these, a register that is no part of a CpuState reads as zero and ignores writes.
void PcPlatform::serve(unsigned cpu, const cpu::MsrAccess& access) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if (!access.write) {
    std::uint64_t value = 0;
    if (configuration_.monitoring.present) {
      value = machine_checks_[cpu].read(access.index, models_[cpu].cpuid).value_or(0);
    }
    if (access.index == cpu::msr::kTimeStampCounter) value = read_tsc(cpu);
    if (access.index == cpu::msr::kApicBase) value = vcpu.special().apic_base;
    store(access.data, 0, value);
  } else if (access.index == cpu::msr::kApicBase) {
    const bool enabled = (twinvm::load<std::uint64_t>(access.data) & kApicEnabled) != 0;
    board_.interrupts().set_apic_present(cpu, enabled);
    vcpu.edit_special().apic_base = apic_base(cpu, enabled);
  } else if (configuration_.monitoring.present) {
    machine_checks_[cpu].write(access.index, twinvm::load<std::uint64_t>(access.data));
  }
}

void PcPlatform::serve(unsigned cpu, const cpu::Halt& /*halt*/) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if (tripwire_.reset_if_tripped(vcpu, hardware_.memory)) return;
  if (fault_hook_.caught(vcpu)) {
    if (const auto instruction = fault_hook_.serve(vcpu, hardware_.memory))
      emulate(cpu, *instruction);
    return;
  }

  const bool wakeable = (vcpu.regs().rflags & X86_EFLAGS_IF) != 0;
  activities_[cpu] = wakeable ? Activity::halted : Activity::stopped;
  for (unsigned other = 0; other < activities_.size(); ++other) {
    if (activities_[other] != Activity::stopped || has_pending(other)) return;
  }
  // That is how many a bare-metal program ends, but Linux has a way to turn the power off.
  const bool is_linux = configuration_.plan.protocol == Protocol::linux64;
  end({0, is_linux ? "the guest has halted" : ""});
}

void PcPlatform::serve(unsigned cpu, const cpu::Crash& crash) {
  activities_[cpu] = Activity::stopped;
  end({kPanicStatus, fmt::format("the guest crashed on CPU {}: {}", cpu, crash.reason)});
}

void PcPlatform::emulate(unsigned cpu, const x86::UnstableInstruction& instruction) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  std::uint64_t value = 0;
  switch (instruction.kind) {
    case Unstable::cpuid:
      return models_[cpu].cpuid.query(vcpu.regs().rax, vcpu.regs().rcx).deliver(vcpu.edit_regs());
    case Unstable::write_cr4:
      return write_cr4(vcpu, vcpu.regs().*cpu::kRegisters.at(instruction.operand).field);
    case Unstable::rdtsc: answer_guest_request(vcpu.edit_regs(), world_); [[fallthrough]];
    case Unstable::rdtscp: value = read_tsc(cpu); break;
    case Unstable::rdrand:
    case Unstable::rdseed: value = random_word(world_); break;
    case Unstable::rdpid: value = cpu; break;
  }
  x86::deliver(instruction, value, vcpu.edit_regs());
}

bool PcPlatform::is_outside_kernel_text(unsigned cpu) const {
  const std::optional<CodeRange>& text = kernel_.landmarks.lasting_code;
  return text && !text->contains(VirtualAddress{hardware_.vcpu(cpu).regs().rip});
}

/// A module's trap may have been put into the past, where a new reading must not move the clock.
std::uint64_t PcPlatform::read_tsc(unsigned cpu) {
  const bool peeks = configuration_.version >= 2 && is_outside_kernel_text(cpu) &&
                     hardware_.vcpu(cpu).special().ss.dpl == 0;
  return std::max(tsc_.read(peeks ? board_.peek_at_clock() : board_.now()), lease_.floor());
}

void PcPlatform::renew_lease() {
  if (ending_ || !lease_.is_possible()) return;
  const devices::GuestTime now = board_.now();
  lease_.grant(tsc_.read(now), board_.instant(now + configuration_.lease()));
}

void PcPlatform::obey(devices::PowerRequest request) {
  using enum devices::PowerRequest;
  if (request == reset && configuration_.plan.warm_reset_is_panic) {
    const ByteView mark = hardware_.memory.view(kResetMarkAddress, sizeof kWarmResetMark);
    if (twinvm::load<std::uint16_t>(mark) == kWarmResetMark) request = panic;
  }
  if (request == reset && !configuration_.reboots) request = power_off;
  switch (request) {
    case none: break;
    case reset: resetting_ = true; break;
    case power_off: end({}); break;
    case panic: end({kPanicStatus, "the guest's kernel panicked"}); break;
  }
}

}  // namespace twinvm::pc
