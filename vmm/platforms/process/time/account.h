#pragma once

// The guest's processor time. The World knows only what the whole monitor has used. That is shared
// equally among the threads that have a processor, and goes to nobody while none has.

#include <optional>
#include <vector>

#include "platforms/process/call.h"

namespace twinvm::process {

struct TimeAccount {
  std::optional<Duration> reading;  ///< The World's, when it was last shared out.
  /// The threads that have had the processors since, each with its process.
  std::vector<std::pair<int, int>> running;

  void serialize(auto& archive) { archive(reading, running); }
};

/// Call it whenever threads may have got or left a processor.
void account_for_time(ProcessTree& tree);

constexpr bool counts_processor_time(clockid_t clock) {
  return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

/// The same clock by an id that means the same to every thread. Throws Refusal{EINVAL} if it is
/// that of a thread or process that is not there.
clockid_t resolve_clock(Call& call, clockid_t clock);

clockid_t clock_of_thread(int id);
bool is_thread_clock(clockid_t clock);

/// The thread of such a clock, or null if it has ended.
Thread* owner_of_clock(Process& process, clockid_t clock);

/// The reading of any resolved clock. That of a thread which has ended is zero.
Duration read_clock(Process& process, clockid_t clock);

/// How many threads drive a resolved clock of processor time now.
std::int64_t speed_of(const Process& process, clockid_t clock);

/// The thread that a timer of the process's time is to interrupt, so that each is hit in proportion
/// to what it uses. Null if all that can run block the signal.
Thread* pick_for_sample(Process& process, int signal);

}  // namespace twinvm::process
