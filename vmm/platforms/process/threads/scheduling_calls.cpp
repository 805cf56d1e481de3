// How threads are scheduled. Affinities and real-time priorities hold among the guest's processors
// and threads. Niceness would only change speeds, and is only remembered.

#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

Result sys_sched_yield(Call& call) {
  call.process().scheduler.yield(call.thread());
  return 0;
}

Result sys_sched_getaffinity(Call& call) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  const Scheduling& scheduling = thread_named(call, call.arg<int>(0)).scheduling;
  const unsigned count = call.process().cpus.count();
  Bytes mask(round_up(count, 8 * kWord) / 8);
  if (call.arg<unsigned>(1) < mask.size() || call.arg<unsigned>(1) % kWord != 0) return -EINVAL;
  for (unsigned cpu = 0; cpu < count; ++cpu) {
    if (scheduling.allows(cpu)) mask[cpu / 8] |= 1U << cpu % 8;
  }
  call.write(call.pointer(2), mask);
  return std::ssize(mask);
}

Result sys_sched_setaffinity(Call& call) {
  const unsigned count = call.process().cpus.count();
  Bytes mask = call.read(call.pointer(2), std::min(call.arg<unsigned>(1), (count + 7) / 8));
  Thread& thread = thread_named(call, call.arg<int>(0));
  mask.resize((count + 7) / 8);
  const Scheduling wish{.affinity = mask};
  for (unsigned cpu = 0; cpu < count; ++cpu) {
    if (!wish.allows(cpu)) continue;
    if (call.in_version_1()) return 0;
    thread.scheduling.affinity = mask;
    call.process().scheduler.reschedule(thread);
    return 0;
  }
  return -EINVAL;
}

struct Priorities {
  int lowest = 0;
  int highest = 0;
};

Priorities priorities_of(int policy) {
  switch (policy) {
    case SCHED_FIFO:
    case SCHED_RR: return {1, 99};
    case SCHED_OTHER:
    case SCHED_BATCH:
    case SCHED_IDLE:
    case SCHED_DEADLINE: return {};
    default: throw Refusal{EINVAL};
  }
}

Scheduling& scheduling_of(Call& call) {
  if (call.arg<int>(0) < 0) throw Refusal{EINVAL};
  return thread_named(call, call.arg<int>(0)).scheduling;
}

bool may_hurry(Call& call) {
  return call.in_version_1() ? call.process().facts.effective_user == 0
                             : has_capability(call, CAP_SYS_NICE);
}

Result set_scheduling(Call& call, int policy, VirtualAddress parameters) {
  if (parameters.value == 0 || policy == SCHED_DEADLINE) return -EINVAL;
  const int priority = call.get<sched_param>(parameters).sched_priority;
  Scheduling& scheduling = scheduling_of(call);
  const Priorities allowed = priorities_of(policy & ~SCHED_RESET_ON_FORK);
  if (priority < allowed.lowest || priority > allowed.highest) return -EINVAL;
  const ProcessFacts& facts = call.process().facts;
  if (std::cmp_greater(priority, facts.limits[RLIMIT_RTPRIO].rlim_cur) && !may_hurry(call)) {
    return -EPERM;
  }
  scheduling.policy = policy;
  scheduling.priority = priority;
  if (call.in_version_1()) return 0;
  scheduling.rank = priority;
  call.process().scheduler.reschedule(thread_named(call, call.arg<int>(0)));
  return 0;
}

/// The thread that getpriority or setpriority names.
Scheduling& niceness_of(Call& call) {
  if (call.in_version_1()) return call.thread().scheduling;
  const auto which = call.arg<unsigned>(0);
  if (which > PRIO_USER) throw Refusal{EINVAL};
  if (which != PRIO_PROCESS) call.unsupported("the priority of a group or user", 0);
  return thread_named(call, call.arg<int>(1)).scheduling;
}

Result sys_getpriority(Call& call) {
  return PRIO_MAX - niceness_of(call).niceness.value_or(call.process().facts.niceness);
}

Result sys_setpriority(Call& call) {
  thread_named(call, call.arg<int>(1));
  ProcessFacts& facts = call.process().facts;
  std::optional<int>& niceness = niceness_of(call).niceness;
  const int wish = std::clamp(call.arg<int>(2), PRIO_MIN, PRIO_MAX - 1);
  if (wish < niceness.value_or(facts.niceness) &&
      std::cmp_greater(PRIO_MAX - wish, facts.limits[RLIMIT_NICE].rlim_cur) && !may_hurry(call)) {
    return -EACCES;
  }
  (call.in_version_1() ? facts.niceness : niceness.emplace()) = wish;
  return 0;
}

Result sys_sched_getparam(Call& call) {
  if (call.arg(1) == 0) return -EINVAL;
  call.put(call.pointer(1), scheduling_of(call).priority);
  return 0;
}

Result sys_sched_rr_get_interval(Call& call) {
  const bool sliced = (scheduling_of(call).policy & ~SCHED_RESET_ON_FORK) != SCHED_FIFO;
  call.put(call.pointer(1), to_timespec(sliced ? kTimeSlice : 0ns));
  return 0;
}

Result sys_getcpu(Call& call) {
  put_if_wanted(call, 0, call.thread().cpu.value_or(0));
  put_if_wanted(call, 1, 0U);
  return 0;
}

constexpr auto kSchedulingCalls = std::to_array<SystemCall>({
    {SYS_getpriority, sys_getpriority},
    {SYS_setpriority, sys_setpriority},
    {SYS_getcpu, sys_getcpu},
    {SYS_sched_yield, sys_sched_yield},
    {SYS_sched_getaffinity, sys_sched_getaffinity},
    {SYS_sched_setaffinity, sys_sched_setaffinity},
    {SYS_sched_getparam, sys_sched_getparam},
    {SYS_sched_setparam,
     [](Call& c) { return set_scheduling(c, scheduling_of(c).policy, c.pointer(1)); }},
    {SYS_sched_getscheduler, [](Call& c) -> Result { return scheduling_of(c).policy; }},
    {SYS_sched_setscheduler,
     [](Call& c) { return set_scheduling(c, c.arg<int>(1), c.pointer(2)); }},
    {SYS_sched_get_priority_min,
     [](Call& c) -> Result { return priorities_of(c.arg<int>(0)).lowest; }},
    {SYS_sched_get_priority_max,
     [](Call& c) -> Result { return priorities_of(c.arg<int>(0)).highest; }},
    {SYS_sched_rr_get_interval, sys_sched_rr_get_interval},
    // Programs fall back on the calls above.
    {SYS_sched_getattr, always<-ENOSYS>},
    {SYS_sched_setattr, always<-ENOSYS>},
});

}  // namespace

SystemCalls scheduling_calls() { return kSchedulingCalls; }

}  // namespace twinvm::process
