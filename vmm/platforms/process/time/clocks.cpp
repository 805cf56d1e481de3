#include "platforms/process/time/clocks.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>

#include "platforms/process/families.h"
#include "platforms/process/signals/delivery.h"

namespace twinvm::process {
namespace {

Duration read_named(Call& call, clockid_t clock) {
  return read_clock(call.process(), resolve_clock(call, clock));
}

Result sys_clock_gettime(Call& call) {
  call.put(call.pointer(1), to_timespec(read_named(call, call.arg<clockid_t>(0))));
  return 0;
}

Result sys_clock_getres(Call& call) {
  const auto clock = call.arg<clockid_t>(0);
  read_named(call, clock);
  const bool coarse = clock == CLOCK_REALTIME_COARSE || clock == CLOCK_MONOTONIC_COARSE;
  put_if_wanted(call, 1, to_timespec(coarse ? kTick : 1ns));
  return 0;
}

Result sys_gettimeofday(Call& call) {
  put_if_wanted(call, 0, to_timeval(read_clock(call.world(), CLOCK_REALTIME)));
  put_if_wanted<struct timezone>(call, 1, {});
  return 0;
}

Result sys_time(Call& call) {
  const std::int64_t seconds = read_clock(call.world(), CLOCK_REALTIME) / 1s;
  put_if_wanted(call, 0, seconds);
  return seconds;
}

Result sys_times(Call& call) {
  put_if_wanted(call, 0,
                tms{.tms_utime = read_named(call, CLOCK_PROCESS_CPUTIME_ID) / kTick,
                    .tms_cutime = call.process().life.children_time / kTick});
  return call.now().time_since_epoch() / kTick;
}

Result sys_getrusage(Call& call) {
  const auto who = call.arg<int>(0);
  if (who != RUSAGE_SELF && who != RUSAGE_THREAD && who != RUSAGE_CHILDREN) return -EINVAL;
  rusage usage{.ru_utime = to_timeval(call.process().life.children_time)};
  if (who != RUSAGE_CHILDREN) {
    usage.ru_utime = to_timeval(
        read_named(call, who == RUSAGE_SELF ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_THREAD_CPUTIME_ID));
    usage.ru_maxrss = call.process().tree.memory.frames.peak() / kKiB;
  }
  call.put(call.pointer(1), usage);
  return 0;
}

/// The argument after `request` is where to store what is left if a signal comes.
Result sleep_for(Call& call, std::size_t request) {
  const Instant deadline = call.deadline_after(call.timeout_at(call.pointer(request)));
  const Instant now = call.now();
  if (now >= deadline) return 0;
  if (deliverable(call.process(), call.thread()) != 0) {
    put_if_wanted(call, request + 1, to_timespec(deadline - now));
  }
  return wait_until(deadline);
}

Result sys_nanosleep(Call& call) { return sleep_for(call, 0); }

/// Progress::deadline is on that clock.
Result sleep_by_processor_time(Call& call, clockid_t clock) {
  if (clock == clock_of_thread(call.thread_id())) return -EINVAL;
  const bool absolute = (call.arg<int>(1) & TIMER_ABSTIME) != 0;
  const Instant reading{read_clock(call.process(), clock)};
  std::optional<Instant>& deadline = call.progress().deadline;
  if (!deadline)
    deadline = later_by(absolute ? Instant{} : reading, call.timeout_at(call.pointer(2)));
  if (reading >= *deadline) return 0;
  if (!absolute && deliverable(call.process(), call.thread()) != 0) {
    put_if_wanted(call, 3, to_timespec(*deadline - reading));
  }
  const Duration soonest = (*deadline - reading) / call.process().cpus.count();
  return wait_until(later_by(call.now(), std::max(soonest, kProcessorTick)));
}

Result sys_clock_nanosleep(Call& call) {
  const clockid_t clock = resolve_clock(call, call.arg<clockid_t>(0));
  check_clock_for_timers(call, clock);
  if (counts_processor_time(clock) && !call.in_version_1()) {
    return sleep_by_processor_time(call, clock);
  }
  if (clock > CLOCK_TAI || counts_processor_time(clock)) return -EINVAL;
  if ((call.arg<int>(1) & TIMER_ABSTIME) == 0) return sleep_for(call, 2);
  const auto look = next_look(call.world(), clock, call.timeout_at(call.pointer(2)));
  return look ? Result{wait_until(*look)} : 0;
}

constexpr auto kClockCalls = std::to_array<SystemCall>({
    {SYS_clock_gettime, sys_clock_gettime},
    {SYS_clock_getres, sys_clock_getres},
    {SYS_gettimeofday, sys_gettimeofday},
    {SYS_time, sys_time},
    {SYS_times, sys_times},
    {SYS_getrusage, sys_getrusage},
    {SYS_nanosleep, sys_nanosleep},
    {SYS_clock_nanosleep, sys_clock_nanosleep},
    {SYS_clock_settime, privileged<CAP_SYS_TIME>},
    {SYS_settimeofday, privileged<CAP_SYS_TIME>},
});

}  // namespace

Duration read_clock(World& world, clockid_t clock) {
  // The host's own thread clock would go backwards whenever another host thread asked.
  if (counts_processor_time(clock)) clock = CLOCK_PROCESS_CPUTIME_ID;
  const Reply reply = world.call({.op = Op::clock, .args = {clock}});
  if (reply.result < 0) throw Refusal{EINVAL};
  return Duration{reply.result};
}

void check_clock_for_timers(Call& call, clockid_t clock) {
  const bool only_read = clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_REALTIME_COARSE ||
                         clock == CLOCK_MONOTONIC_COARSE;
  if (only_read && !call.in_version_1()) throw Refusal{EOPNOTSUPP};
}

Duration checked_duration(timespec time) {
  if (time.tv_sec < 0 || time.tv_nsec < 0 || Duration{time.tv_nsec} >= 1s) throw Refusal{EINVAL};
  return time.tv_sec >= Duration::max() / 1s ? Duration::max() : to_duration(time);
}

Duration checked_duration(timeval time) {
  if (time.tv_usec < 0 || time.tv_usec >= 1s / 1us) throw Refusal{EINVAL};
  return checked_duration(timespec{time.tv_sec, time.tv_usec * (1us / 1ns)});
}

std::optional<Instant> next_look(World& world, clockid_t clock, Duration target) {
  const Duration reading = read_clock(world, clock);
  if (reading >= target) return std::nullopt;
  if (clock == CLOCK_MONOTONIC) return Instant{target};
  // Processor time may stand still, and then looking often would be all that moves it.
  const Duration least = counts_processor_time(clock) ? kTick : 0ns;
  return later_by(monotonic_now(world), std::max(target - reading, least));
}

SystemCalls clock_calls() { return kClockCalls; }

}  // namespace twinvm::process
