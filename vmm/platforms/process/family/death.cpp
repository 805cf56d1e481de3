#include "platforms/process/family/death.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/error.h"
#include "platforms/process/dispatch.h"
#include "platforms/process/families.h"
#include "platforms/process/files/closing.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/threads/futex.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kInit = 1;

void mark_as_ended(Process& process, int status, Outcome outcome, bool may_blame_unsupported) {
  ProcessTree& tree = process.tree;
  if (process.ended()) return;
  if (process.is_first()) tree.result = std::move(outcome);
  if (tree.living == 1) return tree.end(tree.result.value(), may_blame_unsupported);

  tree.shortcuts.end_lease();
  tree.shortcuts.close_files();
  process.life.status = status;
  if (tree.on_end) tree.on_end(process);
  --tree.living;
  tree.dying.insert(process.id());
  for (auto& [id, thread] : process.threads.all()) {
    process.scheduler.waits.remove(thread);
    thread.ended = true;
  }
  if (process.is_first()) tree.jobs.follow_first(tree, status);
}

std::uint64_t option_of(const Process& process, int option) {
  const auto found = process.options.find(option);
  return found == process.options.end() ? 0 : found->second;
}

/// Null stands for the host's init.
Process* guardian_above(const Process& process) {
  Process* above = process.is_first() ? nullptr : process.tree.find(process.facts.parent);
  const bool adopts =
      above == nullptr || (!above->life.status && option_of(*above, PR_SET_CHILD_SUBREAPER) != 0);
  return adopts ? above : guardian_above(*above);
}

void announce_death(Process& zombie) {
  const Process* parent = tell_parent(zombie, zombie.life.status.value());
  if (parent != nullptr) {
    const SignalAction& action = parent->signals.actions.at(SIGCHLD - 1);
    if (action.handler != SignalAction::kIgnore && (action.flags & SA_NOCLDWAIT) == 0) return;
  }
  reap(zombie);
}

void leave_children(Process& process) {
  Process* guardian = guardian_above(process);
  for (const int id : std::exchange(process.life.children, {})) {
    Process& orphan = *process.tree.find(id);
    orphan.facts.parent = guardian != nullptr ? guardian->id() : kInit;
    orphan.life.exit_signal = SIGCHLD;
    if (guardian != nullptr) guardian->life.children.insert(id);
    if (const auto signal = static_cast<int>(option_of(orphan, PR_SET_PDEATHSIG))) {
      send(orphan, nullptr, sent_by(process, signal, SI_USER));
    }
    if (orphan.life.zombie) announce_death(orphan);
  }
}

void take_apart(Process& process) {
  ProcessTree& tree = process.tree;
  release_vfork_parent(process);
  tree.system_v.undo_for(process);
  close_all(process);
  tree.memory.leave(process.memory());
  process.space = tree.memory.first().id();
  process.timers.clear();
  process.life.zombie = true;
  process.life.stopped = false;

  const std::set<int> groups = groups_with_a_stop(tree);
  leave_children(process);
  leave_session(process);
  hang_up_on_orphans(tree, groups, process);
  tree.notify(process.life.events);
  announce_death(process);
}

}  // namespace

void end_by_exit(Process& process, int code) {
  mark_as_ended(process, W_EXITCODE(code, 0), {code}, code != 0);
}

void end_by_signal(Process& process, int signal, std::string message) {
  const bool crashed =
      signal == SIGABRT || signal == SIGSEGV || signal == SIGILL || signal == SIGTRAP;
  mark_as_ended(process, W_EXITCODE(0, signal), {status::kSignalBase + signal, std::move(message)},
                crashed);
}

void remove_thread(Thread& thread) {
  Process& process = *thread.process;
  if (process.life.status) abandon_futexes(process, thread);
  if (thread.progress.opening != Handle::none) {
    process.tree.open_files.release(process.world, thread.progress.opening);
  }
  process.threads.remove(thread);
  if (process.threads.all().empty()) return;
  process.tree.stirred.insert(process.threads.first().id);
  // An execve may be waiting to be alone.
  if (process.threads.all().size() == 1) process.tree.notify(process.life.events);
}

void bury_the_dead(ProcessTree& tree) {
  for (auto next = tree.dying.begin(); next != tree.dying.end() && !tree.outcome;) {
    Process& process = *tree.find(*next);
    auto& threads = process.threads.all();
    for (auto thread = threads.begin(); thread != threads.end();) {
      Thread& ended = thread++->second;
      if (!ended.loaded) remove_thread(ended);
    }
    if (!threads.empty()) {
      ++next;
      continue;
    }
    tree.dying.erase(next);
    take_apart(process);
    next = tree.dying.begin();  // That may have killed others.
  }
}

void reap(Process& zombie) {
  ProcessTree& tree = zombie.tree;
  const int id = zombie.id();
  if (zombie.is_first()) {
    zombie.life.gone = true;
    return;
  }
  if (Process* parent = tree.find(zombie.facts.parent)) parent->life.children.erase(id);
  if (zombie.life.holds_id) tree.world.call({.op = Op::release_id, .args = {id}});
  tree.timed.erase(id);
  tree.processes.erase(id);
}

void release_vfork_parent(Process& process) {
  Thread* parent = process.scheduler.find(std::exchange(process.life.vfork_parent, 0));
  if (parent != nullptr && parent->wait) finish_call(*parent->process, *parent, process.id());
}

Signal news_of(const Process& child, int status) {
  const int code = WIFEXITED(status)     ? CLD_EXITED
                   : WIFSIGNALED(status) ? CLD_KILLED
                   : WIFSTOPPED(status)  ? CLD_STOPPED
                                         : CLD_CONTINUED;
  Signal signal = sent_by(child, SIGCHLD, code);
  signal.info.si_status = code == CLD_KILLED      ? WTERMSIG(status)
                          : code == CLD_CONTINUED ? SIGCONT
                                                  : WEXITSTATUS(status);
  return signal;
}

Process* tell_parent(Process& child, int status) {
  Process* parent = child.is_first() ? nullptr : child.tree.find(child.facts.parent);
  if (parent == nullptr || !parent->life.children.contains(child.id())) return nullptr;
  const SignalAction& action = parent->signals.action(SIGCHLD);
  Signal signal = news_of(child, status);
  if (child.life.zombie) signal.info.si_signo = child.life.exit_signal;
  signal.info.si_utime = child.life.time / kTick;
  const bool unwanted = (signal.number() == SIGCHLD && action.handler == SignalAction::kIgnore) ||
                        (!child.life.zombie && (action.flags & SA_NOCLDSTOP) != 0);
  if (!unwanted && is_signal(signal.number())) send(*parent, nullptr, signal);
  child.tree.notify(parent->life.events);
  return parent;
}

}  // namespace twinvm::process
