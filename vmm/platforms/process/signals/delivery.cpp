#include "platforms/process/signals/delivery.h"

#include <fmt/core.h>

#include "platforms/process/dispatch.h"
#include "platforms/process/family/death.h"
#include "platforms/process/signals/frame.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

std::string explain_death(const Process& process, const Signal& signal, std::uint64_t rip) {
  const std::string_view name = process.image.name;
  const int number = signal.number();
  // Whoever sent these knows.
  if (number == SIGINT || number == SIGTERM) return {};
  if (number == SIGPIPE)
    return fmt::format("{} was killed by SIGPIPE: its output pipe was closed", name);
  std::string text = fmt::format("{} was killed by {}", name, name_of_signal(number));
  if (rip != 0) text += fmt::format(" at instruction {:#x}", rip);
  if (signal.cause.vector == x86::exception::kPageFault) {
    text += fmt::format(", which accessed {:#x}", signal.cause.address.value);
  }
  if (number == SIGBUS && signal.info.si_code == BUS_MCEERR_AR) text += ": a memory error";
  return text;
}

void die(Process& process, const Signal& signal, std::uint64_t rip = 0) {
  end_by_signal(process, signal.number(), explain_death(process, signal, rip));
}

SignalSet accepted(const Thread& by) {
  return by.ended ? 0 : ~by.signals.blocked | by.signals.awaited;
}

void run_handler(Process& process, Thread& thread, const Signal& signal) {
  SignalAction& action = process.signals.action(signal.number());
  const SignalSet blocked_meanwhile = thread.signals.blocked;
  if (thread.wait) interrupt_call(process, thread, (action.flags & SA_RESTART) != 0);
  if (!push_frame(process, thread, signal, action)) {
    // The stack is unusable. A handler for SIGSEGV gets one try, as it may have a stack of its own.
    if (signal.number() == SIGSEGV) return die(process, signal, thread.context.regs.rip);
    return force(process, thread, {SIGSEGV, SI_KERNEL});
  }
  const SignalSet itself = (action.flags & SA_NODEFER) != 0 ? 0 : set_of(signal.number());
  thread.signals.blocked = (blocked_meanwhile | action.mask | itself) & ~kUnblockable;
  if ((action.flags & SA_RESETHAND) != 0) action.handler = SignalAction::kDefault;
}

}  // namespace

Signal sent_by(const Process& sender, int number, int code) {
  Signal signal{number, code};
  signal.info.si_pid = sender.id();
  signal.info.si_uid = sender.facts.user;
  return signal;
}

bool send(Process& process, Thread* thread, const Signal& signal) {
  if (process.life.status) return true;
  if (signal.number() == SIGKILL && process.version != 1) {
    die(process, signal);
    return true;
  }
  if (signal.number() == SIGCONT) continue_process(process);
  const SignalSet sent = set_of(signal.number());
  if (signal.number() == SIGCONT) discard(process, kStopping);
  if ((sent & kStopping) != 0) discard(process, set_of(SIGCONT));

  // One that is blocked stays, because the program may wait for it or set a handler first.
  const auto blocks = [&](const Thread& candidate) {
    return (candidate.signals.blocked & sent) != 0;
  };
  const bool blocked = blocks(thread != nullptr ? *thread : process.threads.first());
  if (process.signals.ignores(signal.number()) && !blocked) return true;
  for (const ObjectId source : process.tree.open_files.announce(sent)) process.tree.notify(source);
  process.tree.stirred.insert(thread != nullptr ? thread->id : process.threads.first().id);
  return (thread != nullptr ? thread->signals.pending : process.signals.pending).push(signal);
}

void force(Process& process, Thread& thread, const Signal& signal) {
  const std::uint64_t handler = process.signals.action(signal.number()).handler;
  if (handler == SignalAction::kDefault || handler == SignalAction::kIgnore ||
      (thread.signals.blocked & set_of(signal.number())) != 0) {
    return die(process, signal, process.scheduler.regs(thread).rip);
  }
  thread.signals.pending.push(signal);
  process.tree.stirred.insert(thread.id);
}

SignalSet pending(const Process& process, const Thread& thread) {
  return process.signals.pending.numbers() | thread.signals.pending.numbers();
}

void discard(Process& process, SignalSet signals) {
  process.signals.pending.discard(signals);
  for (auto& [id, thread] : process.threads.all()) thread.signals.pending.discard(signals);
}

SignalSet deliverable(const Process& process, const Thread& thread) {
  if (process.life.stopped) return 0;
  // A signal for the process goes to its taker, or else to the oldest thread that accepts it.
  SignalSet shared = 0;
  SignalSet own = thread.signals.pending.numbers();
  SignalSet seen = 0;
  for (const Signal& signal : process.signals.pending.all()) {
    const SignalSet bit = set_of(signal.number()) & ~seen;
    seen |= bit;
    const auto taker = process.threads.all().find(signal.taker);
    if (taker == process.threads.all().end() || (accepted(taker->second) & bit) == 0) {
      shared |= bit;
    } else if (signal.taker == thread.id) {
      own |= bit;
    }
  }
  for (const auto& [id, older] : process.threads.all()) {
    if (shared == 0 || id == thread.id) break;
    shared &= ~accepted(older);
  }
  return (shared | own) & accepted(thread);
}

std::vector<Thread*> takers(Process& process, Thread& stirred) {
  std::map<int, Thread*> found{{stirred.id, &stirred}};
  for (const Signal& signal : process.signals.pending.all()) {
    if (Thread* taker = process.threads.find(signal.taker)) found.emplace(taker->id, taker);
  }
  SignalSet shared = process.signals.pending.numbers();
  for (auto& [id, thread] : process.threads.all()) {
    if (shared == 0) break;
    if ((shared & accepted(thread)) != 0) found.emplace(id, &thread);
    shared &= ~accepted(thread);
  }
  std::vector<Thread*> in_order;
  in_order.reserve(found.size());
  for (const auto& [id, thread] : found) in_order.push_back(thread);
  return in_order;
}

std::optional<Signal> take(Process& process, Thread& thread, SignalSet wanted) {
  const auto own = thread.signals.pending.take(wanted);
  return own ? own : process.signals.pending.take(wanted);
}

void deliver(Process& process, Thread& thread) {
  while (!process.ended()) {
    const auto signal = take(process, thread, deliverable(process, thread));
    if (!signal) return;
    process.tree.stirred.insert(thread.id);
    if (process.signals.ignores(signal->number())) continue;
    if (process.signals.action(signal->number()).handler != SignalAction::kDefault) {
      run_handler(process, thread, *signal);
    } else if ((set_of(signal->number()) & kStopping) != 0) {
      stop_process(process, *signal);
    } else {
      die(process, *signal);
    }
  }
}

}  // namespace twinvm::process
