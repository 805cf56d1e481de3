#include "platforms/process/family/jobs.h"

#include <sys/wait.h>

#include "platforms/process/family/death.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

void set_stopped(Process& process, bool stopped, int status) {
  Waits& waits = process.scheduler.waits;
  process.life.stopped = stopped;
  process.life.change = status;
  for (auto& [id, thread] : process.threads.all()) {
    waits.remove(thread);
    waits.add(thread);
    if (stopped) continue;
    if (thread.wait) waits.make_due(thread);
    if (std::exchange(thread.parked, false)) process.scheduler.make_runnable(thread);
    process.tree.stirred.insert(id);
  }
  tell_parent(process, status);
}

/// For a process that outlives the first. A shell has its background jobs ignore the keyboard's
/// signals, and then nothing typed could end the run.
void pass_on_to(Process& process, int signal, bool has_had_it) {
  const bool deaf = (signal == SIGINT || signal == SIGQUIT) && process.signals.ignores(signal);
  if (deaf || !has_had_it) send(process, nullptr, {deaf ? SIGTERM : signal, SI_USER});
}

}  // namespace

std::vector<Process*> members_of(const ProcessTree& tree, int group) {
  std::vector<Process*> members;
  for (const auto& [id, process] : tree.processes) {
    if (process->facts.group == group && !process->life.gone) members.push_back(process.get());
  }
  return members;
}

std::optional<int> session_of_group(const ProcessTree& tree, int group) {
  const std::vector<Process*> members = members_of(tree, group);
  if (!members.empty()) return members.front()->facts.session;
  return group == tree.jobs.group ? std::optional{tree.jobs.session} : std::nullopt;
}

void signal_group(ProcessTree& tree, int group, int signal) {
  for (Process* member : members_of(tree, group)) send(*member, nullptr, {signal, SI_KERNEL});
}

bool is_orphaned(const ProcessTree& tree, int group) {
  return std::ranges::none_of(members_of(tree, group), [&](const Process* member) {
    if (member->life.zombie) return false;
    // Whether the first one's group is an orphan is the host's to decide.
    if (member->is_first()) return member->facts.session == tree.jobs.session;
    const Process* parent = tree.find(member->facts.parent);
    return parent != nullptr && parent->facts.group != group &&
           parent->facts.session == member->facts.session;
  });
}

void stop_process(Process& process, const Signal& signal) {
  ProcessTree& tree = process.tree;
  const int number = signal.number();
  if (process.version == 1) {
    process.world.call({.op = Op::stop, .args = {number}});
    return;
  }
  if (number != SIGSTOP && is_orphaned(tree, process.facts.group)) return;
  set_stopped(process, true, W_STOPCODE(number));
  // Another of the guest's processes that stops the first one means to continue it, too.
  const int sender = signal.info.si_pid;
  if (process.is_first() && (number != SIGSTOP || sender == process.id())) {
    tree.jobs.plan_suspension(tree, number);
  }
}

void continue_process(Process& process) {
  if (!process.life.stopped || process.ended()) return;
  set_stopped(process, false, __W_CONTINUED);
  if (process.is_first()) process.tree.jobs.cancel_suspension();
}

std::set<int> groups_with_a_stop(const ProcessTree& tree) {
  std::set<int> groups;
  for (const auto& [id, process] : tree.processes) {
    if (process->life.stopped) groups.insert(process->facts.group);
  }
  return groups;
}

void hang_up_on_orphans(ProcessTree& tree, const std::set<int>& groups, const Process& ended) {
  for (const int group : groups) {
    const bool related = members_of(tree, group).front()->facts.session == ended.facts.session;
    if (!related || !is_orphaned(tree, group)) continue;
    signal_group(tree, group, SIGHUP);
    signal_group(tree, group, SIGCONT);
  }
}

void Jobs::take_events(ProcessTree& tree) {
  using enum OutsideEvent::Kind;
  const Reply reply = tree.world.call({.op = Op::take_events});
  for (const OutsideEvent event : load_all<OutsideEvent>(reply.data)) {
    if (event.kind == signal || event.kind == terminal_signal) {
      if (is_signal(event.value)) take_signal(tree, event.value, event.kind == terminal_signal);
    } else {
      // The nearest that a program has to a power button is a polite request to end.
      take_signal(tree, event.kind == power_button ? SIGTERM : SIGHUP, false);
    }
  }
}

void Jobs::take_signal(ProcessTree& tree, int signal, bool from_terminal) {
  Process& first = tree.first();
  from_outside_ |= set_of(signal);
  from_terminal_ = (from_terminal_ & ~set_of(signal)) | (from_terminal ? set_of(signal) : 0);
  if (first.ended() && (set_of(signal) & kStopping) != 0) return plan_suspension(tree, signal);
  if (first.ended()) {
    for (const auto& [id, process] : tree.processes) pass_on_to(*process, signal, false);
    return;
  }
  // A shell sends the others to a whole job.
  const bool to_group = from_terminal || signal == SIGCONT || signal == SIGTSTP;
  const int target = from_terminal ? foreground : first.facts.group;
  for (Process* member : to_group ? members_of(tree, target) : std::vector{&first}) {
    send(*member, nullptr, {signal, from_terminal ? SI_KERNEL : SI_USER});
  }
  if (signal == SIGHUP && target != first.facts.group) send(first, nullptr, {signal, SI_KERNEL});
}

void Jobs::follow_first(ProcessTree& tree, int status) const {
  if (!WIFSIGNALED(status) || (from_outside_ & set_of(WTERMSIG(status))) == 0) return;
  const bool by_terminal = (from_terminal_ & set_of(WTERMSIG(status))) != 0;
  for (const auto& [id, process] : tree.processes) {
    pass_on_to(*process, WTERMSIG(status), by_terminal && process->facts.group == foreground);
  }
}

void pass_on_to_newborn(Process& child, const Process& parent) {
  if (!child.tree.first().ended()) return;
  for (const Signal& signal : parent.signals.pending.all()) {
    if (signal.info.si_code == SI_USER && signal.info.si_pid == 0) send(child, nullptr, signal);
  }
}

bool Jobs::has_other_foreground(const ProcessTree& tree) const {
  return tree.version != 1 && foreground != group && foreground != tree.first().facts.group;
}

void Jobs::plan_suspension(ProcessTree& tree, int signal) {
  constexpr Duration kMoment = 200ms;
  stop_signal_ = signal;
  suspension_due_ = monotonic_now(tree.world) + kMoment;
}

void Jobs::suspend_if_due(ProcessTree& tree) {
  if (suspension_due_ == kNever || tree.outcome) return;
  if (!tree.scheduler.idle() && monotonic_now(tree.world) < suspension_due_) return;
  cancel_suspension();
  tree.world.call({.op = Op::stop, .args = {stop_signal_}});
  // No SIGCONT follows if the host has dropped the signal.
  for (Process* member : members_of(tree, tree.first().facts.group)) continue_process(*member);
}

}  // namespace twinvm::process
