#include "platforms/process/exceptions.h"

#include <asm/processor-flags.h>

#include <bit>
#include <cfenv>

#include "backends/cpu/registers.h"
#include "backends/x86/decoder.h"
#include "backends/x86/xsave.h"
#include "platforms/guest_request.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/stored_state.h"
#include "platforms/process/time/clocks.h"

namespace twinvm::process {
namespace {

using namespace x86::exception;

Signal fault(int number, int code, std::uint64_t address = 0) {
  Signal signal{number, code};
  signal.info.si_addr = reinterpret_cast<void*>(address);
  return signal;
}

std::optional<Signal> page_fault(Process& process, const Exception& exception, std::uint64_t rip) {
  const std::uint64_t address = exception.address.value;
  switch (process.memory().touch(exception.address, exception.access(), VirtualAddress{rip})) {
    case AddressSpace::Fault::resolved: break;
    case AddressSpace::Fault::unmapped: return fault(SIGSEGV, SEGV_MAPERR, address);
    case AddressSpace::Fault::forbidden: return fault(SIGSEGV, SEGV_ACCERR, address);
    case AddressSpace::Fault::past_end_of_file: return fault(SIGBUS, BUS_ADRERR, address);
    case AddressSpace::Fault::poisoned: return memory_error(exception.address);
  }
  return std::nullopt;
}

Bytes code_at(Process& process, const cpu::Registers& regs) {
  const VirtualAddress rip{regs.rip};
  Bytes code(process.memory().accessible(rip, x86::kLongestInstruction, PROT_EXEC));
  return process.memory().read(rip, code) ? code : Bytes{};
}

/// Does what LSL does under Linux, which has a segment whose limit is the processor's number.
bool load_segment_limit(Process& process, unsigned cpu, const x86::Operand& operand,
                        VirtualAddress address) {
  constexpr std::uint16_t kRing = 3, kUserCode32 = 0x23, kProcessorNumber = 0x7b;
  cpu::Registers& regs = process.cpus[cpu].edit_regs();
  std::uint16_t selector = 0;
  if (!operand.in_memory) {
    selector = regs.*cpu::kRegisters.at(operand.base.value()).field;
  } else if (!process.memory().read(address, writable_bytes_of(selector))) {
    return false;
  }
  selector |= kRing;
  const bool flat = selector == kUserCode32 || selector == Processors::kUserData ||
                    selector == Processors::kUserCode;
  regs.rflags &= ~X86_EFLAGS_ZF;
  if (flat || selector == kProcessorNumber) {
    regs.rflags |= X86_EFLAGS_ZF;
    regs.*cpu::kRegisters.at(operand.reg).field = flat ? UINT32_MAX : cpu;
  }
  return true;
}

/// XCR0 is the only one: the register that tells what is in use goes with XSAVEC.
std::optional<Signal> read_xcr(Process& process, cpu::Registers& regs, VirtualAddress end) {
  const std::uint64_t components = process.cpus.system().cpuid().xsave_components();
  if (components == 0) return fault(SIGILL, ILL_ILLOPN, regs.rip);
  if (static_cast<std::uint32_t>(regs.rcx) != 0) return fault(SIGSEGV, SI_KERNEL);
  regs.rax = components;
  regs.rdx = 0;
  regs.rip = end.value;
  return std::nullopt;
}

std::optional<Signal> serve_revealing(Process& process, unsigned cpu, const x86::Revealing& trap) {
  cpu::Registers& regs = process.cpus[cpu].edit_regs();
  const VirtualAddress end{regs.rip + trap.size};
  if (trap.kind == x86::Revealing::Kind::xgetbv) return read_xcr(process, regs, end);
  const VirtualAddress address = trap.operand.address(regs, end);
  const bool done = trap.kind == x86::Revealing::Kind::lsl
                        ? load_segment_limit(process, cpu, trap.operand, address)
                        : store_state(process, cpu, trap.kind, address);
  if (!done) return fault(SIGSEGV, SEGV_ACCERR, address.value);
  regs.rip = end.value;
  return std::nullopt;
}

/// CPUID, RDTSC and RDTSCP have no operand, so the processor passes over any prefixes.
std::optional<x86::UnstableInstruction> decode_refused(ByteView code) {
  using enum x86::Unstable;
  const std::size_t prefixes = x86::count_prefixes(code);
  auto bare = x86::decode_unstable(code.subspan(prefixes));
  if (!bare || (bare->kind != cpuid && bare->kind != rdtsc && bare->kind != rdtscp)) {
    return x86::decode_unstable(code);
  }
  bare->size += prefixes;
  return bare;
}

/// Where the processor refuses an unstable instruction, it needs no rewriting.
bool emulate_refused(Process& process, unsigned cpu, ByteView code) {
  if (text_of(code).starts_with("\xcd\x80")) process.note_unsupported("a 32-bit system call");
  const auto instruction = decode_refused(code);
  if (!instruction || instruction->kind == x86::Unstable::write_cr4) return false;
  emulate(process, cpu, *instruction);
  process.cpus[cpu].edit_regs().rip += instruction->size;
  return true;
}

int floating_point_code(const cpu::VectorState& state, Vector vector) {
  constexpr unsigned kMxcsrMaskShift = 7;
  const unsigned raised = vector == kX87 ? state.x87_status & ~state.x87_control
                                         : state.mxcsr & ~(state.mxcsr >> kMxcsrMaskShift);
  if ((raised & FE_INVALID) != 0) return FPE_FLTINV;
  if ((raised & FE_DIVBYZERO) != 0) return FPE_FLTDIV;
  if ((raised & FE_OVERFLOW) != 0) return FPE_FLTOVF;
  return (raised & (FE_UNDERFLOW | __FE_DENORM)) != 0 ? FPE_FLTUND : FPE_FLTRES;
}

std::optional<Signal> signal_for(Process& process, Thread& thread, const Exception& exception) {
  cpu::Registers& regs = process.scheduler.regs(thread);
  const unsigned cpu = thread.cpu.value();
  switch (exception.vector) {
    case kPageFault: return page_fault(process, exception, regs.rip);
    case kDivide: return fault(SIGFPE, FPE_INTDIV, regs.rip);
    case kDebug: return fault(SIGTRAP, TRAP_TRACE, regs.rip);
    case kBreakpoint: return fault(SIGTRAP, SI_KERNEL);
    case kAlignment: return fault(SIGBUS, BUS_ADRALN);
    case kSegmentNotPresent:
    case kStackSegment: return fault(SIGBUS, SI_KERNEL);
    case kX87:
    case kSimd:
      return fault(SIGFPE,
                   floating_point_code(process.scheduler.context(thread).vector, exception.vector),
                   regs.rip);
    case kInvalidOpcode: {
      const Bytes code = code_at(process, regs);
      const auto trap = x86::decode_revealing_trap(code);
      if (trap && process.version != 1) return serve_revealing(process, cpu, *trap);
      if (emulate_refused(process, cpu, code)) return std::nullopt;
      return fault(SIGILL, ILL_ILLOPN, regs.rip);
    }
    case kGeneralProtection:
      if (emulate_refused(process, cpu, code_at(process, regs))) return std::nullopt;
      [[fallthrough]];
    default: return fault(SIGSEGV, SI_KERNEL);
  }
}

std::uint64_t value_for(Process& process, x86::Unstable kind, unsigned core) {
  using enum x86::Unstable;
  if (kind == rdtsc || kind == rdtscp) {
    const std::uint64_t now = monotonic_now(process.world).time_since_epoch().count();
    return process.tree.time_stamp = std::max(process.tree.time_stamp + 1, now);
  }
  if (kind != rdrand && kind != rdseed) return core;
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
  if (process.tree.shortcuts.absorb(process, process.scheduler.regs(thread), exception)) return;
  if (auto signal = signal_for(process, thread, exception)) {
    signal->cause = exception;
    force(process, thread, *signal);
  }
}

bool serve_xsave(Process& process, Thread& thread, unsigned cpu, std::uint16_t port) {
  cpu::Registers& regs = process.cpus[cpu].edit_regs();
  const auto operand = x86::decode_xsave_operand(port, code_at(process, regs), regs);
  if (!operand) return false;
  if (store_state(process, cpu, x86::Revealing::Kind::xsave, operand->address)) {
    regs.rip += operand->size;
  } else {
    regs.rip -= x86::kTrapOutSize;
    force(process, thread, fault(SIGSEGV, SEGV_ACCERR, operand->address.value));
  }
  return true;
}

void emulate(Process& process, unsigned cpu, const x86::UnstableInstruction& instruction) {
  cpu::Registers& regs = process.cpus[cpu].edit_regs();
  if (instruction.kind == x86::Unstable::rdtsc) answer_guest_request(regs, process.world);
  if (instruction.kind != x86::Unstable::cpuid) {
    const unsigned core = process.version == 1 ? 0 : cpu;
    x86::deliver(instruction, value_for(process, instruction.kind, core), regs);
    if (instruction.kind == x86::Unstable::rdtscp) regs.rcx = core;
    return;
  }
  process.cpus.cpuid(regs.rax, regs.rcx, cpu).deliver(regs);
}

}  // namespace twinvm::process
