// kill and its like.

#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// A guest signals only itself: a process id that a fault had changed could name anybody. It may
/// ask whether another is there.
Result send_outside(Call& call, int id, int signal) {
  if (!call.in_version_1()) {
    const std::int64_t answer = probe_other_process(call, id);
    if (answer < 0 || signal == 0) return answer;
  }
  return call.noted_as_unsupported(
      call.in_version_1() ? "a signal to another process" : "a signal to a process outside", EPERM);
}

/// Linux counts all of the user's signals, so it refuses at least where this does.
bool exceeds_limit(const Process& process, const Signal& signal) {
  if (process.version == 1 || signal.number() < kFirstRealTimeSignal) return false;
  std::size_t count = process.signals.pending.all().size();
  for (const auto& [id, thread] : process.threads.all())
    count += thread.signals.pending.all().size();
  return signal.info.si_code != SI_USER &&
         count >= process.facts.limits[RLIMIT_SIGPENDING].rlim_cur;
}

bool may_signal(const Process& sender, const Process& target, int signal) {
  const ProcessFacts& from = sender.facts;
  return from.effective_user == 0 || from.user == target.facts.user ||
         from.effective_user == target.facts.user ||
         (signal == SIGCONT && from.session == target.facts.session);
}

std::int64_t send_inside(Call& call, Process& target, Thread* thread, const Signal& signal) {
  if (!may_signal(call.process(), target, signal.number())) return -EPERM;
  if (exceeds_limit(target, signal)) return -EAGAIN;
  if (signal.number() == 0 || send(target, thread, signal)) return 0;
  return call.unsupported("more than 4096 queued signals", EAGAIN);
}

const Signal& checked_signal(const Signal& signal) {
  if (signal.number() != 0 && !is_signal(signal.number())) throw Refusal{EINVAL};
  return signal;
}

Result send_to_process(Call& call, int id, Signal signal) {
  checked_signal(signal);
  if (Process* target = call.tree().find(id)) return send_inside(call, *target, nullptr, signal);
  // The id of any thread stands for its process too.
  const Thread* thread = call.in_version_1() ? nullptr : call.tree().scheduler.find(id);
  if (thread == nullptr) return send_outside(call, id, signal.number());
  signal.taker = id;
  return send_inside(call, *thread->process, nullptr, signal);
}

Result send_to_thread(Call& call, int process_id, int id, const Signal& signal) {
  checked_signal(signal);
  Process* target = call.tree().find(process_id);
  if (target == nullptr) return send_outside(call, process_id, signal.number());
  Thread* thread = target->threads.find(id);
  if (thread == nullptr) return id > 0 ? -ESRCH : -EINVAL;
  return send_inside(call, *target, thread, signal);
}

/// Members that are outside the guest are left alone.
Result send_to_members(Call& call, int group, const Signal& signal) {
  const std::vector<Process*> members = members_of(call.tree(), group);
  if (members.empty()) return send_outside(call, -group, checked_signal(signal).number());
  std::int64_t result = -EPERM;
  for (Process* member : members) {
    if (send_inside(call, *member, nullptr, checked_signal(signal)) == 0) result = 0;
  }
  return result;
}

Signal from_caller(Call& call, std::size_t number, int code) {
  return sent_by(call.process(), call.arg<int>(number), code);
}

/// The arguments are the signal's number, and after it the rest.
Signal with_information(Call& call, std::size_t number) {
  Signal signal;
  signal.info = call.get<siginfo_t>(call.pointer(number + 1));
  signal.info.si_signo = call.arg<int>(number);
  return signal;
}

Result sys_kill(Call& call) {
  const auto target = call.arg<int>(0);
  const Signal signal = from_caller(call, 1, SI_USER);
  if (target == INT_MIN) return -ESRCH;
  if (target > 0 || target == -1) return send_to_process(call, target, signal);
  return send_to_members(call, target == 0 ? call.process().facts.group : -target, signal);
}

Result sys_tkill(Call& call) {
  const auto id = call.arg<int>(0);
  const int process = id > 0 ? thread_named(call, id).process->id() : call.process_id();
  return send_to_thread(call, process, id, from_caller(call, 1, SI_TKILL));
}

Result sys_pidfd_send_signal(Call& call) {
  only(0, call.arg<int>(3));
  // A process's directory in /proc will do as well.
  const auto* entry = opened(call, call.arg<int>(0)).as<SelfEntry>();
  Process* target = entry != nullptr && entry->path.empty()
                        ? call.tree().find(entry->process)
                        : opened_as<ProcessHandle>(call, call.arg<int>(0), EBADF).find(call.tree());
  if (target == nullptr) return -ESRCH;
  const Signal signal =
      call.arg(2) == 0 ? from_caller(call, 1, SI_USER) : with_information(call, 1);
  return send_inside(call, *target, nullptr, checked_signal(signal));
}

constexpr auto kSendingCalls = std::to_array<SystemCall>({
    {SYS_kill, sys_kill},
    {SYS_tkill, sys_tkill},
    {SYS_tgkill,
     [](Call& c) {
       return send_to_thread(c, c.arg<int>(0), c.arg<int>(1), from_caller(c, 2, SI_TKILL));
     }},
    {SYS_rt_sigqueueinfo,
     [](Call& c) { return send_to_process(c, c.arg<int>(0), with_information(c, 1)); }},
    {SYS_rt_tgsigqueueinfo,
     [](Call& c) {
       return send_to_thread(c, c.arg<int>(0), c.arg<int>(1), with_information(c, 2));
     }},
    {SYS_pidfd_send_signal, since_version_2<sys_pidfd_send_signal>},
});

}  // namespace

SystemCalls sending_calls() { return kSendingCalls; }

}  // namespace twinvm::process
