#include "platforms/pc/platform.h"

#include <asm/processor-flags.h>
#include <poll.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/seal.h"
#include "platforms/pc/memory_map.h"
#include "platforms/pc/probe_window.h"
#include "platforms/pc/processor.h"
#include "platforms/pc/xsave_traps.h"

namespace twinvm::pc {
namespace {

bool ends_the_run(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

}  // namespace

PcPlatform::PcPlatform(const Configuration& configuration, Hardware& hardware, World& world)
    : configuration_(configuration),
      hardware_(hardware),
      world_(world),
      board_(configuration, hardware.memory, world),
      kernel_{configuration.plan.landmarks, VirtualAddress{configuration.plan.registers.rip}},
      tsc_(configuration.plan.tsc_kilohertz, kernel_.landmarks, hardware),
      activities_(configuration.cpus, Activity::stopped),
      machine_checks_(configuration.cpus) {
  hardware.vcpu(0).kernel().divert_msrs();
  for (const GuestMemory::Bank& bank : banks_for(configuration.memory)) {
    hardware.memory.add(bank);
    hardware.memory.prefer_huge_pages(bank.start, bank.size);
  }
  for (unsigned cpu = 0; cpu < configuration.cpus; ++cpu) {
    Model model{identify(hardware.system().cpuid(), cpu, configuration.cpus),
                hardware.vcpu(cpu).save()};
    if (configuration.monitoring.present) MachineCheck::advertise(model.cpuid);
    if (configuration.version >= 2) {
      narrow_addresses(model.cpuid, hardware.memory.probe_table(),
                       hardware.system().address_bits());
      initialise(model.reset_state);
    }
    model.reset_state.special.apic_base = apic_base(cpu, true);
    // The nested host's KVM never sees XSETBV, so start with what a kernel will ask for.
    model.reset_state.xcr0 |= model.cpuid.xsave_components();
    hardware.vcpu(cpu).set_cpuid(model.cpuid);
    models_.push_back(std::move(model));
  }
}

void PcPlatform::load() {
  board_.power_on();
  kernel_ = install_first(configuration_, hardware_.memory, world_);
  enter_kernel(0);
}

void PcPlatform::enter_kernel(unsigned cpu) {
  cpu::CpuState state = at_entry(models_[cpu].reset_state, configuration_.plan);
  state.regs.rip = kernel_.entry.value;
  hardware_.vcpu(cpu).restore(state);
  set_xsave_traps(kernel_.landmarks, hardware_, repeatable_);
  lease_.suspend(!repeatable_);
  activities_[cpu] = Activity::running;
}

void PcPlatform::attend() {
  take_outside_events();
  if (!ending_) board_.attend(any_busy());
  renew_lease();
  finish_ending();
}

void PcPlatform::take_outside_events() {
  const Bytes events = world_.call({.op = Op::take_events}).data;
  for (std::size_t at = 0; at < events.size(); at += sizeof(OutsideEvent)) {
    const auto event = twinvm::load<OutsideEvent>(events, at);
    switch (event.kind) {
      case OutsideEvent::Kind::power_button: board_.press_power_button(); break;
      case OutsideEvent::Kind::reset: resetting_ = true; break;
      case OutsideEvent::Kind::feed_watchdog: board_.feed_watchdog(); break;
      case OutsideEvent::Kind::stray_dma:
        board_.inject_stray_dma(event.value % OutsideEvent::kDevices,
                                event.value / OutsideEvent::kDevices);
        break;
      case OutsideEvent::Kind::terminal_signal:
      case OutsideEvent::Kind::signal:
        if (!ends_the_run(event.value)) break;
        // This does not wait for a reader that has stopped taking output.
        board_.console().flush(world_);
        outcome_ = Outcome{status::kSignalBase + event.value};
        break;
    }
  }
}

bool PcPlatform::dies_at_once_of(int signal) const { return ends_the_run(signal); }

Wakeup PcPlatform::wakeup() const {
  if (ending_) return {.interests = {{board_.console().target(), POLLOUT}}};
  Wakeup wakeup = board_.wakeup(any_busy());
  if (resetting_ || activities_[0] == Activity::booting) wakeup.deadline = Instant{};
  return wakeup;
}

bool PcPlatform::prepare(unsigned cpu) {
  if (ending_) return false;
  if (resetting_) hold_for_reset(cpu);
  if (resetting_ || ending_) return false;

  Activity& activity = activities_[cpu];
  if (activity == Activity::booting) enter_kernel(cpu);
  if (activity == Activity::congested && !board_.console().congested())
    activity = Activity::running;
  if (board_.interrupts().has_signals(cpu)) take_signals(cpu);
  if (activity == Activity::running || activity == Activity::halted) take_interrupt(cpu);
  return busy(cpu);
}

void PcPlatform::hold_for_reset(unsigned cpu) {
  hardware_.vcpu(cpu).abandon();
  activities_[cpu] = Activity::held;
  if (std::ranges::count(activities_, Activity::held) < std::ssize(activities_)) return;

  resetting_ = false;
  board_.reset();
  std::ranges::fill(machine_checks_, MachineCheck{});
  fault_hook_ = {};
  tsc_.forget_traps();
  tripwire_.forget();
  try {
    kernel_ = install_again(configuration_, hardware_.memory, world_);
  } catch (const Unbootable& failure) {
    end({status::kFailure, "cannot reboot: " + failure.reason});
    return finish_ending();
  }
  hardware_.memory.drop_all_translations();
  std::ranges::fill(activities_, Activity::stopped);
  activities_[0] = Activity::booting;
}

/// The resume flag depends on how the processor was stopped, and an event would push it.
void PcPlatform::before_event(cpu::Vcpu& vcpu) const {
  if (configuration_.version < 2 || !vcpu.settle() || (vcpu.regs().rflags & X86_EFLAGS_RF) == 0 ||
      vcpu.taking_exception())
    return;
  vcpu.edit_regs().rflags &= ~X86_EFLAGS_RF;
  vcpu.settle();
}

void PcPlatform::take_signals(unsigned cpu) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  const devices::CpuSignals signals = board_.interrupts().take_signals(cpu);
  if (signals.init) activities_[cpu] = Activity::stopped;
  if (signals.startup) {
    vcpu.restore(at_startup_page(models_[cpu].reset_state, *signals.startup));
    activities_[cpu] = Activity::running;
  }
  if (signals.nmi && !board_.interrupts().awaits_startup(cpu)) {
    before_event(vcpu);
    vcpu.kernel().raise_nmi();
    activities_[cpu] = Activity::running;
  }
}

void PcPlatform::take_interrupt(unsigned cpu) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  devices::InterruptController& interrupts = board_.interrupts();
  if (interrupts.cr8(cpu) != vcpu.special().cr8) interrupts.set_cr8(cpu, vcpu.special().cr8);
  if (!interrupts.has_interrupt(cpu) || (vcpu.regs().rflags & X86_EFLAGS_IF) == 0) return;
  if (vcpu.interruptible()) {
    before_event(vcpu);
    vcpu.kernel().interrupt(interrupts.acknowledge(cpu));
  }
  activities_[cpu] = Activity::running;
}

bool PcPlatform::has_pending(unsigned cpu) const {
  const Activity activity = activities_[cpu];
  if (ending_) return false;
  if (resetting_) return activity != Activity::held;
  if (board_.interrupts().has_signals(cpu)) return true;
  switch (activity) {
    case Activity::running:
    case Activity::halted: return board_.interrupts().has_interrupt(cpu);
    case Activity::congested: return !board_.console().congested();
    default: return activity == Activity::booting;
  }
}

bool PcPlatform::busy(unsigned cpu) const {
  return !ending_ && activities_[cpu] == Activity::running;
}

void PcPlatform::set_repeatable(bool repeatable) {
  repeatable_ = repeatable;
  set_xsave_traps(kernel_.landmarks, hardware_, repeatable);
  lease_.suspend(!repeatable);
  if (repeatable) {
    tsc_.go_emulated(board_.now());
  } else {
    tsc_.go_native(board_.now());
  }
}

bool PcPlatform::pass_on(unsigned cpu, PageNumber page, MemoryError error) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if ((vcpu.special().cr4 & X86_CR4_MCE) == 0) return false;
  // A page that is only logged stays poisoned, so the host speaks up again if the guest uses it.
  if (error != MemoryError::action_required) {
    return machine_checks_[cpu].log(address_of(page), error, models_[cpu].cpuid);
  }
  if (!machine_checks_[cpu].signal(address_of(page), models_[cpu].cpuid)) return false;
  hardware_.memory.discard(address_of(page), kPageSize);
  vcpu.kernel().raise_exception(MachineCheck::kVector);
  activities_[cpu] = Activity::running;
  return true;
}

bool PcPlatform::any_busy() const {
  return std::ranges::count(activities_, Activity::running) != 0;
}

void PcPlatform::end(Outcome outcome) {
  if (ending_) return;
  if (outcome.exit_status == 0 && configuration_.command != CommandMode::none)
    outcome = board_.command().outcome();
  if (configuration_.count_exits) {
    outcome.message += (outcome.message.empty() ? "" : "; ") + exit_counts_.describe();
  }
  ending_ = std::move(outcome);
}

void PcPlatform::finish_ending() {
  Console& console = board_.console();
  if (console.hang_up()) end(*console.hang_up());
  if (!ending_ || outcome_) return;
  console.flush(world_);
  const bool output_failed = console.hang_up() && console.hang_up()->exit_status != 0;
  if (console.drained()) outcome_ = output_failed ? console.hang_up() : ending_;
}

void PcPlatform::pages_replaced(std::span<const PageNumber> /*pages*/) {
  if (configuration_.shadow_paging) hardware_.memory.drop_all_translations();
  for (cpu::Vcpu* vcpu : hardware_.cpus()) vcpu->kernel().flush_tlb();
}

std::optional<ProbeWindow> PcPlatform::probe_window(unsigned cpu, VirtualAddress site) const {
  const cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  // Linux's walk ends by printing, which exits. So no stretch with a probe has any part of it.
  const Landmarks& landmarks = kernel_.landmarks;
  if (is_within(landmarks.table_walkers, hardware_.memory, vcpu)) return std::nullopt;
  if (lease_.gate() || landmarks.entry_code.contains(site)) return std::nullopt;
  auto window = find_probe_window(hardware_.memory, vcpu.special(), site);
  if (!window) return std::nullopt;
  window->barred = {{{landmarks.entry_code.start, landmarks.entry_code.end},
                     {landmarks.clock_stubs.start, landmarks.clock_stubs.end}}};
  return window;
}

}  // namespace twinvm::pc
