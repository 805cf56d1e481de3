#include "kvm/vcpu.h"

#include <asm/processor-flags.h>

#include <algorithm>

#include "kvm/alarm.h"
#include "kvm/control.h"
#include "kvm/list.h"
#include "kvm/tsc.h"

namespace twinvm::kvm {

Vcpu::Vcpu(Vm& vm, unsigned index)
    : system_(vm.system()),
      fd_(TWINVM_IOCTL(vm.fd(), KVM_CREATE_VCPU, index)),
      shared_(Mapping::shared(fd_.get(), TWINVM_IOCTL(system_.fd(), KVM_GET_VCPU_MMAP_SIZE, 0))) {
  shared().kvm_valid_regs = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
  set_cpuid(system_.cpuid());
  fetch_registers();
}

void Vcpu::set_cpuid(const Cpuid& cpuid) {
  List<kvm_cpuid2, kvm_cpuid_entry2> list(cpuid.entries);
  TWINVM_IOCTL(fd_, KVM_SET_CPUID2, list.header());
}

Exit Vcpu::run() {
  if (undelivered_) return *std::exchange(undelivered_, std::nullopt);
  const Alarm::Exposure exposure{shared()};
  std::optional<CounterOff> counter_off;
  if (system_.shares_counter_switch()) counter_off.emplace();
  Exit exit = enter();
  if (std::holds_alternative<Kicked>(exit)) Alarm::Exposure::acknowledge();
  return exit;
}

bool Vcpu::settle() {
  if (undelivered_) return false;
  if (!unfinished_ && shared().kvm_dirty_regs == 0) return true;
  shared().immediate_exit = 1;
  Exit exit = enter();
  if (!std::holds_alternative<Kicked>(exit)) undelivered_ = std::move(exit);
  return !undelivered_;
}

void Vcpu::abandon() {
  // What a corrupted guest asked for may be a state that KVM refuses.
  shared().kvm_dirty_regs = 0;
  do {
    undelivered_.reset();
  } while (!settle());
}

Exit Vcpu::enter() {
  // With no interrupt controller in the kernel, KVM reloads CR8 from here on every entry.
  shared().cr8 = special().cr8;
  // KVM sets the bit of a queued interrupt here but never clears it. An edit to the special
  // registers would then queue that interrupt again.
  std::ranges::fill(shared().s.regs.sregs.interrupt_bitmap, 0);
  unfinished_ = false;
  if (::ioctl(fd_.get(), KVM_RUN, 0) == 0) return decode_exit();
  if (errno == EINTR || errno == EAGAIN) return Kicked{};
  if (errno != EINVAL && errno != EFAULT && errno != ENOSPC) fail_errno("KVM_RUN");
  shared().kvm_dirty_regs = 0;
  return Crash{fmt::format("KVM refused to run it: {}", describe_errno(errno))};
}

Exit Vcpu::decode_exit() {
  kvm_run& run = shared();
  switch (run.exit_reason) {
    case KVM_EXIT_IO:
      unfinished_ = true;
      return PortAccess{
          run.io.port, run.io.size, run.io.direction == KVM_EXIT_IO_OUT,
          shared_.bytes().subspan(run.io.data_offset, std::size_t{run.io.size} * run.io.count)};
    case KVM_EXIT_MMIO:
      unfinished_ = true;
      return MemoryAccess{PhysicalAddress{run.mmio.phys_addr}, run.mmio.is_write != 0,
                          ByteSpan{run.mmio.data, run.mmio.len}};
    case KVM_EXIT_X86_RDMSR:
    case KVM_EXIT_X86_WRMSR:
      unfinished_ = true;
      return MsrAccess{run.msr.index, run.exit_reason == KVM_EXIT_X86_WRMSR,
                       writable_bytes_of(run.msr.data)};
    case KVM_EXIT_HLT: return Halt{};
    case KVM_EXIT_INTR:
    case KVM_EXIT_SET_TPR:
    case KVM_EXIT_IRQ_WINDOW_OPEN: return Kicked{};
    case KVM_EXIT_SHUTDOWN: return Crash{"triple fault"};
    case KVM_EXIT_FAIL_ENTRY: return Crash{"invalid processor state"};
    case KVM_EXIT_INTERNAL_ERROR: return Crash{"an instruction that KVM cannot emulate"};
    default: return Crash{fmt::format("KVM exit {}", run.exit_reason)};
  }
}

kvm_regs& Vcpu::edit_regs() {
  shared().kvm_dirty_regs |= KVM_SYNC_X86_REGS;
  return shared().s.regs.regs;
}

kvm_sregs& Vcpu::edit_special() {
  shared().kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
  return shared().s.regs.sregs;
}

void Vcpu::fetch_registers() {
  TWINVM_IOCTL(fd_, KVM_GET_REGS, &shared().s.regs.regs);
  TWINVM_IOCTL(fd_, KVM_GET_SREGS, &shared().s.regs.sregs);
}

kvm_vcpu_events Vcpu::fetch_events() const {
  kvm_vcpu_events events{};
  TWINVM_IOCTL(fd_, KVM_GET_VCPU_EVENTS, &events);
  return events;
}

bool Vcpu::taking_exception() const { return has_exception(fetch_events()); }

bool Vcpu::interrupts_enabled() const { return (regs().rflags & X86_EFLAGS_IF) != 0; }

bool Vcpu::interruptible() {
  if (!settle() || !interrupts_enabled()) return false;
  // KVM's own ready_for_interrupt_injection is stale after a restore or an injection.
  const kvm_vcpu_events events = fetch_events();
  return events.interrupt.shadow == 0 && events.interrupt.injected == 0 && !has_exception(events) &&
         events.nmi.injected == 0;
}

void Vcpu::interrupt(std::uint8_t vector) {
  kvm_interrupt request{.irq = vector};
  TWINVM_IOCTL(fd_, KVM_INTERRUPT, &request);
  TWINVM_IOCTL(fd_, KVM_GET_SREGS, &shared().s.regs.sregs);  // They list the queued interrupt.
}

void Vcpu::raise_nmi() { TWINVM_IOCTL(fd_, KVM_NMI, 0); }

void Vcpu::raise_exception(std::uint8_t vector) {
  settle();
  kvm_vcpu_events events = fetch_events();
  events.exception = {.injected = 1, .nr = vector};
  TWINVM_IOCTL(fd_, KVM_SET_VCPU_EVENTS, &events);
}

void Vcpu::flush_tlb() {
  settle();
  kvm_sregs toggled = special();
  toggled.cr4 ^= X86_CR4_PGE;
  TWINVM_IOCTL(fd_, KVM_SET_SREGS, &toggled);
  TWINVM_IOCTL(fd_, KVM_SET_SREGS, &special());
}

}  // namespace twinvm::kvm
