#include "process/exceptions.h"

#include <bit>
#include <cfenv>

#include "process/signals/delivery.h"
#include "process/time/clocks.h"
#include "replica/guest_request.h"
#include "x86/decoder.h"
#include "x86/xsave.h"

namespace twinvm::process {
namespace {

Signal fault(int number, int code, std::uint64_t address = 0) {
  Signal signal{number, code};
  signal.info.si_addr = reinterpret_cast<void*>(address);
  return signal;
}

std::optional<Signal> page_fault(Process& process, const Exception& exception, std::uint64_t rip) {
  const int access = (exception.code & Exception::kFetch) != 0   ? PROT_EXEC
                     : (exception.code & Exception::kWrite) != 0 ? PROT_WRITE
                                                                 : PROT_READ;
  const std::uint64_t address = exception.address.value;
  switch (process.memory.touch(exception.address, access, VirtualAddress{rip})) {
    case AddressSpace::Fault::resolved: break;
    case AddressSpace::Fault::unmapped: return fault(SIGSEGV, SEGV_MAPERR, address);
    case AddressSpace::Fault::forbidden: return fault(SIGSEGV, SEGV_ACCERR, address);
    case AddressSpace::Fault::past_end_of_file: return fault(SIGBUS, BUS_ADRERR, address);
    case AddressSpace::Fault::poisoned: return memory_error(exception.address);
  }
  return std::nullopt;
}

Bytes code_at(Process& process, const kvm_regs& regs) {
  const VirtualAddress rip{regs.rip};
  Bytes code(process.memory.accessible(rip, x86::kLongestInstruction, PROT_EXEC));
  return process.memory.read(rip, code) ? code : Bytes{};
}

/// Does what XSAVE does, but says which components are in use by their values alone.
bool save_components(Process& process, kvm::VectorState state, std::uint64_t wanted,
                     VirtualAddress address) {
  using kvm::VectorState;
  constexpr std::size_t kAlignment = 64;
  const bool wide = (wanted & VectorState::kAvx) != 0;
  const bool sse = (wanted & VectorState::kSse) != 0;
  VectorState area;
  const ByteSpan bytes =
      writable_bytes_of(area).first(wide ? sizeof area : offsetof(VectorState, ymm_high));
  if (address.value % kAlignment != 0 || !process.memory.read(address, bytes)) return false;

  state = canonical(state);
  if ((wanted & VectorState::kX87) != 0) {
    copy_bytes(bytes_of(state).first(offsetof(VectorState, mxcsr)), bytes);
    area.x87 = state.x87;
  }
  if (sse || wide) {
    area.mxcsr = state.mxcsr;
    area.mxcsr_mask = kMxcsrBits;
  }
  if (sse) area.xmm = state.xmm;
  if (wide) area.ymm_high = state.ymm_high;
  area.in_use = (area.in_use & ~wanted) | (state.in_use & wanted);
  return process.memory.write(address, bytes);
}

/// Where the processor refuses an unstable instruction, it needs no rewriting.
bool emulate_refused(Process& process, kvm_regs& regs) {
  const Bytes code = code_at(process, regs);
  if (text_of(code).starts_with("\xcd\x80")) process.note_unsupported("a 32-bit system call");
  const auto instruction = x86::decode_unstable(code);
  if (!instruction || instruction->kind == x86::Unstable::write_cr4) return false;
  emulate(process, regs, *instruction);
  regs.rip += instruction->size;
  return true;
}

int floating_point_code(const kvm::VectorState& state, Exception::Vector vector) {
  constexpr unsigned kMxcsrMaskShift = 7;
  const unsigned raised = vector == Exception::kX87
                              ? state.x87_status & ~state.x87_control
                              : state.mxcsr & ~(state.mxcsr >> kMxcsrMaskShift);
  if ((raised & FE_INVALID) != 0) return FPE_FLTINV;
  if ((raised & FE_DIVBYZERO) != 0) return FPE_FLTDIV;
  if ((raised & FE_OVERFLOW) != 0) return FPE_FLTOVF;
  return (raised & (FE_UNDERFLOW | __FE_DENORM)) != 0 ? FPE_FLTUND : FPE_FLTRES;
}

std::optional<Signal> signal_for(Process& process, Thread& thread, const Exception& exception) {
  kvm_regs& regs = process.threads.regs(thread);
  switch (exception.vector) {
    case Exception::kPageFault: return page_fault(process, exception, regs.rip);
    case Exception::kDivide: return fault(SIGFPE, FPE_INTDIV, regs.rip);
    case Exception::kDebug: return fault(SIGTRAP, TRAP_TRACE, regs.rip);
    case Exception::kBreakpoint: return fault(SIGTRAP, SI_KERNEL);
    case Exception::kAlignment: return fault(SIGBUS, BUS_ADRALN);
    case Exception::kSegmentNotPresent:
    case Exception::kStackSegment: return fault(SIGBUS, SI_KERNEL);
    case Exception::kX87:
    case Exception::kSimd:
      return fault(SIGFPE,
                   floating_point_code(process.threads.context(thread).vector, exception.vector),
                   regs.rip);
    case Exception::kInvalidOpcode:
      if (emulate_refused(process, regs)) return std::nullopt;
      return fault(SIGILL, ILL_ILLOPN, regs.rip);
    case Exception::kGeneralProtection:
      if (emulate_refused(process, regs)) return std::nullopt;
      [[fallthrough]];
    default: return fault(SIGSEGV, SI_KERNEL);
  }
}

std::uint64_t value_for(Process& process, x86::Unstable kind) {
  using enum x86::Unstable;
  if (kind == rdtsc || kind == rdtscp) {
    const std::uint64_t now = monotonic_now(process.world).time_since_epoch().count();
    return process.time_stamp = std::max(process.time_stamp + 1, now);
  }
  if (kind != rdrand && kind != rdseed) return 0;
  Bytes random = process.world.call({.op = Op::random, .args = {sizeof(std::uint64_t)}}).data;
  return load<std::uint64_t>(random);
}

}  // namespace

Signal memory_error(VirtualAddress address) {
  Signal signal = fault(SIGBUS, BUS_MCEERR_AR, address.value);
  signal.info.si_addr_lsb = std::countr_zero(kPageSize);
  return signal;
}

void serve_exception(Process& process, Thread& thread, const Exception& exception) {
  if (auto signal = signal_for(process, thread, exception)) {
    signal->cause = exception;
    force(process, thread, *signal);
  }
}

bool serve_xsave(Process& process, Thread& thread, unsigned cpu, std::uint16_t port) {
  constexpr std::uint32_t kXsaveLeaf = 0xd;
  kvm::Vcpu& vcpu = process.cpus[cpu];
  kvm_regs& regs = vcpu.edit_regs();
  const auto operand = x86::decode_xsave_operand(port, code_at(process, regs), regs);
  if (!operand) return false;
  const std::uint64_t wanted = regs.rax & process.cpus.cpuid(kXsaveLeaf, 0).eax;
  if (save_components(process, vcpu.vector_state(), wanted, operand->address)) {
    regs.rip += operand->size;
  } else {
    regs.rip -= x86::kTrapOutSize;
    force(process, thread, fault(SIGSEGV, SEGV_ACCERR, operand->address.value));
  }
  return true;
}

void emulate(Process& process, kvm_regs& regs, const x86::UnstableInstruction& instruction) {
  if (instruction.kind == x86::Unstable::rdtsc) answer_guest_request(regs, process.world);
  if (instruction.kind != x86::Unstable::cpuid) {
    return x86::deliver(instruction, value_for(process, instruction.kind), regs);
  }
  const kvm_cpuid_entry2 answer = process.cpus.cpuid(regs.rax, regs.rcx);
  regs.rax = answer.eax;
  regs.rbx = answer.ebx;
  regs.rcx = answer.ecx;
  regs.rdx = answer.edx;
}

}  // namespace twinvm::process
