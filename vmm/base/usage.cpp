#include "base/usage.h"

#include <sys/resource.h>

#include <atomic>

namespace twinvm {
namespace {

thread_local Usage delegated_by_thread;
std::atomic<Duration::rep> delegated_by_process = 0;

Duration read_clock(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return to_duration(time);
}

}  // namespace

void add_delegated_usage(Usage usage) {
  delegated_by_thread.time += usage.time;
  delegated_by_thread.page_faults += usage.page_faults;
  delegated_by_process += usage.time.count();
}

Duration thread_cpu_time() {
  thread_local Instant asked;
  thread_local Duration answer;
  thread_local Duration latest;
  const Instant now = Clock::now();
  if (now >= asked + kUsageResolution) {
    asked = now;
    answer = read_clock(CLOCK_THREAD_CPUTIME_ID) + delegated_by_thread.time;
  }
  return latest = std::max(latest, answer + (now - asked));
}

long thread_page_faults() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt + delegated_by_thread.page_faults;
}

Duration process_cpu_time() {
  return read_clock(CLOCK_PROCESS_CPUTIME_ID) + Duration{delegated_by_process};
}

}  // namespace twinvm
