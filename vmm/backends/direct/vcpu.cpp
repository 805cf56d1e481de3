#include "backends/direct/vcpu.h"

#include <asm/processor-flags.h>
#include <asm/vsyscall.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#include "backends/cpu/alarm.h"
#include "backends/cpu/msr.h"
#include "backends/direct/cpuid_faults.h"
#include "backends/direct/vm.h"
#include "backends/x86/exceptions.h"
#include "base/cores.h"
#include "base/error.h"

namespace twinvm::direct {

namespace {

bool is_memory_error(const siginfo_t& bus_error) {
  return bus_error.si_code == BUS_MCEERR_AR || bus_error.si_code == BUS_MCEERR_AO;
}

}  // namespace

using cpu::Alarm;
using namespace x86::exception;

Vcpu::Vcpu(Vm& vm, unsigned index) : vm_(vm), index_(index), cpuid_(vm.system().cpuid()) {
  constexpr std::uint64_t kDr6AtReset = 0xffff'0ff0, kDr7AtReset = 0x400;
  constexpr std::uint64_t kApicAtReset = 0xfee0'0900;  // KVM shows in CPUID whether it is enabled.
  state_.regs.rflags = X86_EFLAGS_FIXED;
  state_.special.apic_base = kApicAtReset;
  state_.xcr0 = cpu::VectorState::kX87;
  state_.debug = {.dr6 = kDr6AtReset, .dr7 = kDr7AtReset};
  for (const std::uint32_t number : cpu::msr::kOfSystemCalls) state_.msrs.emplace_back(number, 0);
}

Vcpu::~Vcpu() {
  Seat::of_this_thread().roam();
  end_cpuid_faults();
}

cpu::Exit Vcpu::run() {
  settle();
  try {
    for (;;) {
      // State that was saved on another back end can be anywhere on the way to an exit.
      const cpu::Events::Exception taken = std::exchange(state_.events.exception, {});
      const Step step = cpu::has_exception({taken}) ? take_exception(taken.vector, taken.error_code)
                        : special().cs.dpl == 0     ? emulate_kernel()
                                                    : run_thread();
      if (!step) continue;
      if (cpu::kicked(*step)) Alarm::Exposure::acknowledge();
      return *step;
    }
  } catch (const Lost& lost) {
    return cpu::Crash{std::string{lost.reason}};
  }
}

Sandbox& Vcpu::sandbox() const { return space_->sandbox.value(); }

Vcpu::Step Vcpu::run_thread() {
  {
    const Vm::Entry entry{vm_, index_, special().cr3};
    if (std::exchange(space_, &entry.space()) != &entry.space()) leave_sandbox();
    if (holder_ == nullptr) {
      holder_ = &sandbox().context(index_);
      holder_->set_vector_state(vm_.system().xsave_layout(), state_.vector);
    }
    holder_->write(state_.regs, state_.special);
    if (vm_.system().cpuid().intercepts.cpuid) start_cpuid_faults();
    if (!sandbox().thread(index_).run()) return cpu::Kicked{};
  }
  return on_stop(holder_->read(state_.regs, state_.special));
}

Vcpu::Step Vcpu::on_stop(const Stop& stop) {
  // The stub may have changed the mappings on the way, so this sandbox is of no more use.
  if (in_stub(regs().rip)) sandbox().thread(index_).lose("it ran TwinVM's own code");
  if (!stop.in_64_bit_code) return cpu::Crash{"it left 64-bit mode"};
  if (uses_hidden_components()) {
    return cpu::Crash{"it used vector registers that its processor does not have"};
  }
  const int signal = stop.signal.si_signo;
  if (signal == kStopSignal || stop.signal.si_code <= 0) {
    repeats_ = 0;
    return std::nullopt;  // If a kick is the cause, the next run ends before it begins.
  }
  if (signal == SIGSEGV && stop.vector == kPageFault) return on_page_fault(stop);
  repeats_ = 0;
  if (signal == SIGSYS) return on_system_call(stop);
  if (signal == SIGILL) return take_exception(kInvalidOpcode, 0);
  if (signal == SIGBUS && (stop.vector == kPageFault || is_memory_error(stop.signal))) {
    return on_bus_error(stop);
  }
  if (stop.vector == kGeneralProtection) return emulate_refused(stop.error_code);
  return take_exception(stop.vector, stop.error_code);
}

/// The host's XCR0 stays in force, so the instructions run. What they leave would not be saved.
bool Vcpu::uses_hidden_components() const {
  const cpu::XsaveLayout& host = vm_.system().host_layout();
  const std::uint64_t hidden = host.bits() & ~vm_.system().xsave_layout().bits();
  return (holder_->components_in_use() & hidden) != 0 &&
         (cpu::nonzero_components(holder_->vector_state(host)) & hidden) != 0;
}

Vcpu::Step Vcpu::on_system_call(const Stop& stop) {
  cpu::Registers& regs = state_.regs;
  const VirtualAddress site{reinterpret_cast<std::uintptr_t>(stop.signal.si_call_addr)};
  if (site.page_start().value == VSYSCALL_ADDR) {
    // The host has made as if to return from its own page, which the guest does not have.
    regs.rsp -= sizeof regs.rip;
    regs.rip = state_.special.cr2 = site.value;
    return take_exception(kPageFault, kByUser | kFetch);
  }
  if (stop.signal.si_arch == AUDIT_ARCH_X86_64) return enter_system_call();

  constexpr std::string_view kInt80 = "\xcd\x80";
  constexpr std::uint32_t kItsGate = 0x80 << 3 | 2;
  regs.rip -= kInt80.size();
  if (text_of(fetch()).starts_with(kInt80)) return take_exception(kGeneralProtection, kItsGate);
  regs.rip = 0;  // SYSENTER forgets where it was, and the host has put in an address of its own.
  return cpu::Crash{"it made a 32-bit system call"};
}

Vcpu::Step Vcpu::on_page_fault(const Stop& stop) {
  using namespace x86::paging;
  constexpr unsigned kMostRepeats = 100;
  const VirtualAddress address = stop.fault_address;
  const bool write = (stop.error_code & kWrite) != 0;
  const bool fetches = (stop.error_code & kFetch) != 0;
  const Entry entry = Mappings::can_map(address) ? tables().page(address) : 0;
  if ((entry & kUser) == 0 || (write && (entry & kWritable) == 0) ||
      (fetches && (entry & kNoExecute) != 0)) {
    repeats_ = 0;
    state_.special.cr2 = address.value;
    return take_exception(kPageFault, (entry != 0 ? kWasPresent : 0) | kByUser |
                                          (stop.error_code & (kWrite | kFetch)));
  }
  const PageNumber page = page_of(frame_of(entry));
  if (!vm_.ram().contains(page)) return emulate_store(frame_of(entry) + address.page_offset());

  repeats_ = std::exchange(last_fault_, address) == address ? repeats_ + 1 : 0;
  if (repeats_ == kMostRepeats) sandbox().thread(index_).lose("its process refuses an access");
  vm_.admit(*space_, address, page, write);
  return std::nullopt;
}

/// The monitor learns of a lost page by a signal about its own mapping, so this one is passed on.
Vcpu::Step Vcpu::on_bus_error(const Stop& stop) {
  if (!is_memory_error(stop.signal)) fail("the host has no more memory for the guest");
  siginfo_t signal = stop.signal;
  signal.si_addr =
      tables()
          .rest_of_page(VirtualAddress{reinterpret_cast<std::uintptr_t>(signal.si_addr)})
          .data();
  if (signal.si_addr == nullptr) return cpu::Crash{"the host has lost a page of its process"};
  std::uint8_t kicked = 0;
  const Alarm::Exposure exposure{kicked};
  ::syscall(SYS_rt_tgsigqueueinfo, ::getpid(), ::gettid(), SIGBUS, &signal);
  return cpu::Kicked{};
}

cpu::VectorState Vcpu::vector_state() const {
  return holder_ != nullptr ? holder_->vector_state(vm_.system().xsave_layout()) : state_.vector;
}

void Vcpu::set_vector_state(const cpu::VectorState& state) {
  const cpu::XsaveLayout& layout = vm_.system().xsave_layout();
  state_.vector = layout.unpack(layout.pack(state));
  holder_ = nullptr;
}

void Vcpu::set_msr(std::uint32_t index, std::uint64_t value) {
  for (auto& [number, held] : state_.msrs) {
    if (number == index) held = value;
  }
}

cpu::CpuState Vcpu::save() {
  settle();
  cpu::CpuState state = state_;
  state.vector = vector_state();
  state.of_program = vm_.system().cpuid().for_program;
  return state;
}

void Vcpu::restore(const cpu::CpuState& state) {
  vm_.revive();
  abandon();
  state_ = state;
  set_vector_state(state.vector);
}

cpu::KernelSupport& Vcpu::kernel() {
  fail("the direct back end runs only programs, and a kernel needs KVM");
}

}  // namespace twinvm::direct
