#include "backends/kvm/vcpu.h"

#include <algorithm>

#include "backends/cpu/alarm.h"
#include "backends/kvm/control.h"
#include "backends/kvm/list.h"
#include "backends/kvm/tsc.h"

namespace twinvm::kvm {
namespace {

template <class Ours, class Kvms>
Ours& same_bytes_as(Kvms& value) {
  static_assert(sizeof(Ours) == sizeof(Kvms));
  return reinterpret_cast<Ours&>(value);
}

}  // namespace

Vcpu::Vcpu(const System& system, const Fd& machine, unsigned index)
    : system_(system),
      machine_(machine),
      fd_(TWINVM_IOCTL(machine, KVM_CREATE_VCPU, index)),
      shared_(Mapping::shared(fd_.get(), TWINVM_IOCTL(system_.fd(), KVM_GET_VCPU_MMAP_SIZE, 0))) {
  shared().kvm_valid_regs = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
  set_cpuid(system_.cpuid());
  fetch_registers();
}

void Vcpu::set_cpuid(const Cpuid& cpuid) {
  List<kvm_cpuid2, CpuidEntry> list(cpuid.entries);
  TWINVM_IOCTL(fd_, KVM_SET_CPUID2, list.header());
}

Exit Vcpu::run() {
  if (undelivered_) return *std::exchange(undelivered_, std::nullopt);
  const Alarm::Exposure exposure{shared().immediate_exit};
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
  same_bytes_as<SpecialRegisters>(shared().s.regs.sregs).interrupt_bitmap = {};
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

const Registers& Vcpu::regs() const { return same_bytes_as<Registers>(shared().s.regs.regs); }

const SpecialRegisters& Vcpu::special() const {
  return same_bytes_as<SpecialRegisters>(shared().s.regs.sregs);
}

Registers& Vcpu::edit_regs() {
  shared().kvm_dirty_regs |= KVM_SYNC_X86_REGS;
  return same_bytes_as<Registers>(shared().s.regs.regs);
}

SpecialRegisters& Vcpu::edit_special() {
  shared().kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
  return same_bytes_as<SpecialRegisters>(shared().s.regs.sregs);
}

void Vcpu::fetch_registers() {
  TWINVM_IOCTL(fd_, KVM_GET_REGS, &shared().s.regs.regs);
  TWINVM_IOCTL(fd_, KVM_GET_SREGS, &shared().s.regs.sregs);
}

void Vcpu::stop_when_interruptible(bool wanted) {
  shared().request_interrupt_window = wanted ? 1 : 0;
}

}  // namespace twinvm::kvm
