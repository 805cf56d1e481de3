// How threads are scheduled. What a program sets is checked as on Linux, and has no effect.

#include <sched.h>
#include <sys/syscall.h>

#include "process/families.h"
#include "process/process.h"

namespace twinvm::process {
namespace {

Result sys_sched_yield(Call& call) {
  call.process().threads.yield(call.thread());
  return 0;
}

Result sys_sched_getaffinity(Call& call) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  thread_named(call, call.arg<int>(0));
  const unsigned count = call.process().cpus.count();
  Bytes mask(round_up(count, 8 * kWord) / 8);
  if (call.arg<unsigned>(1) < mask.size() || call.arg<unsigned>(1) % kWord != 0) return -EINVAL;
  for (unsigned cpu = 0; cpu < count; ++cpu) mask[cpu / 8] |= 1U << cpu % 8;
  call.write(call.pointer(2), mask);
  return std::ssize(mask);
}

Result sys_sched_setaffinity(Call& call) {
  const unsigned count = call.process().cpus.count();
  const Bytes mask = call.read(call.pointer(2), std::min(call.arg<unsigned>(1), (count + 7) / 8));
  thread_named(call, call.arg<int>(0));
  for (unsigned cpu = 0; cpu < count && cpu / 8 < mask.size(); ++cpu) {
    if ((mask[cpu / 8] & 1U << cpu % 8) != 0) return 0;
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

Result set_scheduling(Call& call, int policy, VirtualAddress parameters) {
  if (parameters.value == 0 || policy == SCHED_DEADLINE) return -EINVAL;
  const int priority = call.get<sched_param>(parameters).sched_priority;
  Scheduling& scheduling = scheduling_of(call);
  const Priorities allowed = priorities_of(policy & ~SCHED_RESET_ON_FORK);
  if (priority < allowed.lowest || priority > allowed.highest) return -EINVAL;
  const ProcessFacts& facts = call.process().facts;
  if (facts.effective_user != 0 && std::cmp_greater(priority, facts.limits[RLIMIT_RTPRIO].rlim_cur))
    return -EPERM;
  scheduling = {policy, priority};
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
