#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/signals/frame.h"

namespace twinvm::process {
namespace {

void check_set_size(Call& call, std::size_t argument) {
  if (call.arg(argument) != sizeof(SignalSet)) throw Refusal{EINVAL};
}

Result sys_rt_sigaction(Call& call) {
  Process& process = call.process();
  const auto signal = call.arg<int>(0);
  check_set_size(call, 3);
  if (!is_signal(signal)) return -EINVAL;
  const SignalAction old = process.signals.action(signal);
  if (call.arg(1) != 0) {
    if ((set_of(signal) & kUnblockable) != 0) return -EINVAL;
    process.signals.action(signal) = call.get<SignalAction>(call.pointer(1));
    if (process.signals.ignores(signal)) discard(process, set_of(signal));
  }
  put_if_wanted(call, 2, old);
  return 0;
}

Result sys_rt_sigprocmask(Call& call) {
  check_set_size(call, 3);
  SignalSet& blocked = call.thread().signals.blocked;
  const SignalSet old = blocked;
  if (call.arg(1) != 0) {
    const SignalSet set = call.get<SignalSet>(call.pointer(1)) & ~kUnblockable;
    switch (call.arg<int>(0)) {
      case SIG_BLOCK: blocked |= set; break;
      case SIG_UNBLOCK: blocked &= ~set; break;
      case SIG_SETMASK: blocked = set; break;
      default: return -EINVAL;
    }
  }
  put_if_wanted(call, 2, old);
  return 0;
}

Result sys_rt_sigpending(Call& call) {
  check_set_size(call, 1);
  call.put(call.pointer(0), pending(call.process(), call.thread()) & call.thread().signals.blocked);
  return 0;
}

Result sys_rt_sigreturn(Call& call) {
  Thread& thread = call.thread();
  call.process().scheduler.unload(thread);
  if (!pop_frame(call.process(), thread)) force(call.process(), thread, {SIGSEGV, SI_KERNEL});
  return static_cast<std::int64_t>(thread.context.regs.rax);
}

Result sys_sigaltstack(Call& call) {
  SignalStack& stack = call.thread().signals.stack;
  const std::uint64_t rsp = call.process().scheduler.regs(call.thread()).rsp;
  const SignalStack old = stack.seen_from(rsp);
  if (call.arg(0) != 0) {
    if (const int error = stack.replace(call.get<SignalStack>(call.pointer(0)), rsp)) return -error;
  }
  put_if_wanted(call, 1, old);
  return 0;
}

Result sys_pause(Call& /*call*/) { return wait_until(kNever); }

Result sys_rt_sigsuspend(Call& call) {
  check_set_size(call, 1);
  call.mask_signals_meanwhile(call.get<SignalSet>(call.pointer(0)));
  return wait_until(kNever);
}

Result sys_rt_sigtimedwait(Call& call) {
  check_set_size(call, 3);
  const SignalSet wanted = call.get<SignalSet>(call.pointer(0)) & ~kUnblockable;
  const Instant deadline =
      call.arg(2) == 0 ? kNever : call.deadline_after(call.timeout_at(call.pointer(2)));
  if (const auto signal = take(call.process(), call.thread(), wanted)) {
    put_if_wanted(call, 1, signal->info);
    return signal->number();
  }
  if (deadline != kNever && call.now() >= deadline) return -EAGAIN;
  call.thread().signals.awaited = wanted;
  return wait_until(deadline);
}

constexpr auto kSignalCalls = std::to_array<SystemCall>({
    {SYS_rt_sigaction, sys_rt_sigaction},
    {SYS_rt_sigprocmask, sys_rt_sigprocmask},
    {SYS_rt_sigpending, sys_rt_sigpending},
    {SYS_rt_sigreturn, sys_rt_sigreturn},
    {SYS_sigaltstack, sys_sigaltstack},
    {SYS_pause, sys_pause},
    {SYS_rt_sigsuspend, sys_rt_sigsuspend},
    {SYS_rt_sigtimedwait, sys_rt_sigtimedwait},
});

}  // namespace

SystemCalls signal_calls() { return kSignalCalls; }

}  // namespace twinvm::process
