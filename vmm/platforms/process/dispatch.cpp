#include "platforms/process/dispatch.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <cassert>

#include "base/overloaded.h"
#include "platforms/process/families.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kTableSize = 512;
constexpr std::size_t kSyscallInstructionSize = 2;

using Table = std::array<decltype(SystemCall::serve), kTableSize>;

Table make_table() {
  Table table{};
  for (const SystemCalls family :
       {file_system_calls(),   clock_calls(),         exec_calls(),          futex_calls(),
        identity_calls(),      memory_calls(),        memory_advice_calls(), scheduling_calls(),
        setting_calls(),       signal_calls(),        system_calls(),        thread_calls(),
        timer_calls(),         birth_calls(),         wait_calls(),          job_calls(),
        sending_calls(),       socket_calls(),        message_calls(),       socket_option_calls(),
        shared_memory_calls(), remote_memory_calls(), semaphore_calls()}) {
    for (const auto [number, serve] : family) {
      assert(table.at(number) == nullptr);
      table.at(number) = serve;
    }
  }
  return table;
}

Result serve(Call& call) {
  static const Table kTable = make_table();
  const auto number = static_cast<std::size_t>(call.number());
  try {
    return number < kTableSize && kTable[number] != nullptr ? kTable[number](call)
                                                            : serve_unlisted(call);
  } catch (const Refusal& refusal) {
    const auto done = static_cast<std::int64_t>(call.progress().done);
    return done != 0 ? done : -refusal.error;
  }
}

void begin_waiting(Process& process, Thread& thread, const Wait& wait, bool yielded) {
  if (!thread.wait) process.scheduler.suspend(thread);
  thread.wait = wait;
  thread.yielded = yielded;
  thread.progress.waited = true;
  process.scheduler.waits.add(thread);
}

/// Any call that other processes can notice first writes back what the program has stored in files.
/// The usual ones do so in parts, which keeps the log bounded.
bool waits_for_stores(Call& call) {
  constexpr auto kUsual = std::to_array<long>(
      {SYS_write, SYS_writev, SYS_pwrite64, SYS_openat, SYS_close, SYS_newfstatat, SYS_fsync,
       SYS_fdatasync, SYS_ftruncate, SYS_flock, SYS_fcntl, SYS_rename, SYS_unlink});
  PageCache& cache = call.tree().memory.cache;
  return cache.backlog() != 0 && !call.progress().waited &&
         std::ranges::count(kUsual, call.number()) != 0 && cache.drain(!call.thread().yielded);
}

}  // namespace

std::string name_of_call(long number) {
  constexpr std::pair<long, const char*> kNames[] = {
#include "call_names.inc"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/tree.h"
  };
  for (const auto& [known, name] : kNames) {
    if (known == number) return name;
  }
  return fmt::format("system call {}", number);
}

void attempt_call(Process& process, Thread& thread) {
  const cpu::Registers& regs = process.scheduler.regs(thread);
  Call call{process,
            thread,
            static_cast<int>(regs.rax),
            {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9}};
  process.scheduler.waits.remove(thread);
  process.tree.stirred.insert(thread.id);
  process.tree.shortcuts.before(call);
  if (waits_for_stores(call)) {
    begin_waiting(process, thread, {.until = {Instant{}}}, true);
    thread.progress.waited = false;
    return;
  }
  std::visit(Overloaded{
                 [&](std::int64_t result) {
                   finish_call(process, thread, result);
                   if (thread.loaded && !process.ended()) process.tree.shortcuts.after(call, regs);
                 },
                 [&](const Wait& wait) { begin_waiting(process, thread, wait, false); },
                 [&](Yield) { begin_waiting(process, thread, {.until = {Instant{}}}, true); },
             },
             serve(call));
}

void finish_call(Process& process, Thread& thread, std::int64_t result) {
  process.scheduler.waits.remove(thread);
  process.scheduler.regs(thread).rax = result;
  const Handle opening = std::exchange(thread.progress, {}).opening;
  if (opening != Handle::none) process.tree.open_files.release(process.world, opening);
  thread.futex.reset();
  thread.yielded = false;
  ThreadSignals& signals = thread.signals;
  signals.awaited = 0;
  signals.blocked = std::exchange(signals.blocked_after_call, {}).value_or(signals.blocked);
  if (std::exchange(thread.wait, {})) process.scheduler.make_runnable(thread);
}

void interrupt_call(Process& process, Thread& thread, bool restart_asked) {
  cpu::Registers& regs = thread.context.regs;
  using enum Wait::OnSignal;
  const Wait::OnSignal on_signal = thread.wait.value().on_signal;
  std::int64_t result = -EINTR;
  if (thread.progress.done != 0) {
    result = static_cast<std::int64_t>(thread.progress.done);
  } else if (on_signal == restart || (on_signal == restart_if_asked && restart_asked)) {
    result = static_cast<std::int64_t>(regs.rax);  // Still the call's number.
    regs.rip -= kSyscallInstructionSize;
  }
  finish_call(process, thread, result);
}

void retry_calls(ProcessTree& tree, std::optional<Instant> now) {
  std::set<int> due = tree.scheduler.waits.take_due(now);
  if (now && std::exchange(tree.retry_wanted, false)) {
    for (const auto& [id, thread] : tree.first().threads.all()) {
      if (thread.wait && !thread.futex) due.insert(id);
    }
  }
  // Any attempt may end or wake other threads.
  for (const int id : due) {
    Thread* thread = tree.scheduler.find(id);
    if (thread == nullptr || !thread->wait || tree.outcome || thread->process->life.stopped)
      continue;
    attempt_call(*thread->process, *thread);
  }
}

void signal_waiting_threads(ProcessTree& tree) {
  while (!tree.stirred.empty() && !tree.outcome) {
    Thread* thread = tree.scheduler.enrolled(tree.stirred.extract(tree.stirred.begin()).value());
    if (thread == nullptr) continue;
    Process& process = *thread->process;
    // It may have blocked a signal that another thread must take now.
    for (Thread* taker : takers(process, *thread)) {
      if (!taker->wait || taker->yielded || deliverable(process, *taker) == 0) continue;
      // A call that can finish is not interrupted, and one that cannot gets to say how far it came.
      attempt_call(process, *taker);
      if (!taker->yielded) deliver(process, *taker);
      break;
    }
  }
}

}  // namespace twinvm::process
