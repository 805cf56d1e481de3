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
  call.process().threads.unload(thread);
  if (!pop_frame(call.process(), thread)) force(call.process(), thread, {SIGSEGV, SI_KERNEL});
  return static_cast<std::int64_t>(thread.context.regs.rax);
}

Result sys_sigaltstack(Call& call) {
  SignalStack& stack = call.thread().signals.stack;
  const std::uint64_t rsp = call.process().threads.regs(call.thread()).rsp;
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

/// A guest signals only itself: a process id that a fault had changed could name anybody. It may
/// ask whether another is there.
Result send_to_other(Call& call, int process_id, int signal) {
  if (!call.in_version_1()) {
    const std::int64_t answer = probe_other_process(call, process_id);
    if (answer < 0 || signal == 0) return answer;
  }
  return call.noted_as_unsupported("a signal to another process", EPERM);
}

/// Linux counts all of the user's signals, so it refuses at least where this does.
bool exceeds_limit(Call& call, const Signal& signal) {
  if (call.in_version_1() || signal.number() < kFirstRealTimeSignal) return false;
  const Process& process = call.process();
  std::size_t count = process.signals.pending.all().size();
  for (const auto& [id, thread] : process.threads.all())
    count += thread.signals.pending.all().size();
  return signal.info.si_code != SI_USER &&
         count >= process.facts.limits[RLIMIT_SIGPENDING].rlim_cur;
}

Result send_to_self(Call& call, int process_id, std::optional<int> thread_id, Signal signal) {
  if (signal.number() != 0 && !is_signal(signal.number())) return -EINVAL;
  if (process_id != call.process_id()) {
    // The id of any thread stands for its process too.
    if (call.in_version_1() || thread_id || call.process().threads.find(process_id) == nullptr) {
      return send_to_other(call, process_id, signal.number());
    }
    signal.taker = process_id;
  }
  Thread* thread = thread_id ? call.process().threads.find(*thread_id) : nullptr;
  if (thread_id && thread == nullptr) return *thread_id > 0 ? -ESRCH : -EINVAL;
  if (exceeds_limit(call, signal)) return -EAGAIN;
  if (signal.number() == 0 || send(call.process(), thread, signal)) return 0;
  return call.unsupported("more than 4096 queued signals", EAGAIN);
}

Signal from_self(Call& call, int number, int code) {
  Signal signal{number, code};
  signal.info.si_pid = call.process_id();
  signal.info.si_uid = call.process().facts.user;
  return signal;
}

Signal with_information(Call& call, int number, VirtualAddress information) {
  Signal signal;
  signal.info = call.get<siginfo_t>(information);
  signal.info.si_signo = number;
  return signal;
}

Result sys_kill(Call& call) {
  const auto target = call.arg<int>(0);
  const bool own_group = target == 0 || target == -call.process().facts.group;
  // An editor suspends itself so. Any other signal is meant for the rest of the group as well.
  const auto signal = call.arg<int>(1);
  if (own_group && is_signal(signal) && (set_of(signal) & kStopping) == 0) {
    call.unsupported("a signal to its process group", EPERM);
  }
  return send_to_self(call, own_group ? call.process_id() : target, std::nullopt,
                      from_self(call, call.arg<int>(1), SI_USER));
}

Result sys_tkill(Call& call) {
  if (call.arg<int>(0) > 0) thread_named(call, call.arg<int>(0));
  return send_to_self(call, call.process_id(), call.arg<int>(0),
                      from_self(call, call.arg<int>(1), SI_TKILL));
}

Result sys_tgkill(Call& call) {
  return send_to_self(call, call.arg<int>(0), call.arg<int>(1),
                      from_self(call, call.arg<int>(2), SI_TKILL));
}

Result sys_rt_sigqueueinfo(Call& call) {
  return send_to_self(call, call.arg<int>(0), std::nullopt,
                      with_information(call, call.arg<int>(1), call.pointer(2)));
}

Result sys_rt_tgsigqueueinfo(Call& call) {
  return send_to_self(call, call.arg<int>(0), call.arg<int>(1),
                      with_information(call, call.arg<int>(2), call.pointer(3)));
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
    {SYS_kill, sys_kill},
    {SYS_tkill, sys_tkill},
    {SYS_tgkill, sys_tgkill},
    {SYS_rt_sigqueueinfo, sys_rt_sigqueueinfo},
    {SYS_rt_tgsigqueueinfo, sys_rt_tgsigqueueinfo},
});

}  // namespace

SystemCalls signal_calls() { return kSignalCalls; }

}  // namespace twinvm::process
