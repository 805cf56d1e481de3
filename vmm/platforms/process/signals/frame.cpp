#include "platforms/process/signals/frame.h"

#include <asm/processor-flags.h>
#include <sys/ucontext.h>

namespace twinvm::process {
namespace {

using cpu::kInSignalContext;
using cpu::VectorState;

constexpr std::uint64_t kRedZone = 128;
constexpr std::uint64_t kHasExtendedState = 1, kHasStackSegment = 2, kRestoresStackSegment = 4;

struct Frame {
  std::uint64_t return_address = 0;
  std::uint64_t flags = kHasExtendedState | kHasStackSegment | kRestoresStackSegment;
  std::uint64_t link = 0;
  SignalStack stack;
  std::array<std::uint64_t, NGREG> registers{};
  VirtualAddress vector_state;
  std::array<std::uint64_t, 8> reserved{};
  SignalSet blocked = 0;
  siginfo_t info{};
};
constexpr std::size_t kContextOffset = offsetof(Frame, flags);
static_assert(offsetof(Frame, blocked) - kContextOffset == offsetof(ucontext_t, uc_sigmask));
static_assert(kInSignalContext.size() == REG_EFL + 1);

/// An XSAVE area, with Linux's description in its spare bytes and a marker after it.
Bytes area_for(const cpu::XsaveLayout& layout, VectorState state) {
  state = canonical(state);
  state.mxcsr_mask = kMxcsrBits;
  const auto size = static_cast<std::uint32_t>(layout.size());
  const _fpx_sw_bytes description{.magic1 = FP_XSTATE_MAGIC1,
                                  .extended_size = size + std::uint32_t{FP_XSTATE_MAGIC2_SIZE},
                                  .xstate_bv = layout.bits() | VectorState::kAvx,
                                  .xstate_size = size};
  store(state.reserved, state.reserved.size() - sizeof description, description);
  Bytes area = layout.pack(state);
  area.resize(size + sizeof(std::uint64_t));
  store<std::uint32_t>(area, size, FP_XSTATE_MAGIC2);
  return area;
}

std::optional<VectorState> read_vector_state(Process& process, VirtualAddress address) {
  if (address.value == 0) return VectorState{};
  const cpu::XsaveLayout& layout = process.cpus.system().xsave_layout();
  Bytes area(layout.size());
  if (!process.memory().read(address, area)) return std::nullopt;
  VectorState state = layout.unpack(area);
  if ((state.mxcsr & ~kMxcsrBits) != 0) return std::nullopt;
  if ((state.in_use & VectorState::kSse) == 0) state.xmm = {};
  return canonical(state);
}

}  // namespace

bool push_frame(Process& process, Thread& thread, const Signal& signal,
                const SignalAction& action) {
  cpu::Registers& regs = thread.context.regs;
  SignalStack& stack = thread.signals.stack;
  const SignalStack seen = stack.seen_from(regs.rsp);
  const bool switches =
      (action.flags & SA_ONSTACK) != 0 && (seen.flags & (SS_DISABLE | SS_ONSTACK)) == 0;
  const std::uint64_t top = switches ? stack.base.value + stack.size : regs.rsp - kRedZone;
  const Bytes vectors = area_for(process.cpus.system().xsave_layout(), thread.context.vector);
  const VirtualAddress area{round_down(top - vectors.size(), 64)};
  const VirtualAddress start{round_down(area.value - sizeof(Frame), 16) - 8};  // As after a call.
  if ((switches || (seen.flags & SS_ONSTACK) != 0) && !stack.holds(start.value)) return false;

  Frame frame{.return_address = action.restorer,
              .stack = seen,
              .vector_state = area,
              .blocked = thread.signals.blocked,
              .info = signal.info};
  for (std::size_t i = 0; i < kInSignalContext.size(); ++i)
    frame.registers.at(i) = regs.*kInSignalContext.at(i);
  frame.registers[REG_CSGSFS] = Processors::kUserCode | std::uint64_t{Processors::kUserData} << 48;
  frame.registers[REG_ERR] = signal.cause.code;
  frame.registers[REG_TRAPNO] = signal.cause.vector;
  frame.registers[REG_OLDMASK] = frame.blocked;
  frame.registers[REG_CR2] = signal.cause.address.value;
  if (!process.memory().write(area, vectors) || !process.memory().write(start, bytes_of(frame))) {
    return false;
  }

  if ((stack.flags & SignalStack::kAutoDisarm) != 0) stack = {};
  regs.rip = action.handler;
  regs.rsp = start.value;
  regs.rdi = signal.number();
  regs.rsi = start.value + offsetof(Frame, info);
  regs.rdx = start.value + kContextOffset;
  regs.rax = 0;
  regs.rflags &= ~(X86_EFLAGS_DF | X86_EFLAGS_TF);
  thread.context.vector = {};
  return true;
}

bool pop_frame(Process& process, Thread& thread) {
  cpu::Registers& regs = thread.context.regs;
  Frame frame;
  if (!process.memory().read(VirtualAddress{regs.rsp - kContextOffset},
                             writable_bytes_of(frame).first(offsetof(Frame, info)))) {
    return false;
  }
  const auto vector = read_vector_state(process, frame.vector_state);
  if (!vector) return false;

  thread.context.vector = *vector;
  for (std::size_t i = 0; i < kInSignalContext.size(); ++i)
    regs.*kInSignalContext.at(i) = frame.registers.at(i);
  regs.rflags = user_flags(regs.rflags);
  thread.signals.blocked = frame.blocked & ~kUnblockable;
  thread.signals.stack.replace(frame.stack, regs.rsp);
  return true;
}

}  // namespace twinvm::process
