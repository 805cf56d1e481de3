#include "platforms/process/time/account.h"

#include <algorithm>

#include "platforms/process/families.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

// A negative clock id holds the complement of its owner's id, and below that these bits.
constexpr int kClockOwnerShift = 3;
constexpr int kClockOfThread = 4;
constexpr int kClockKind = 3;
constexpr int kClockOfDescriptor = 3;

int owner_of(clockid_t clock) { return ~(clock >> kClockOwnerShift); }

void share_out(ProcessTree& tree) {
  TimeAccount& account = tree.time;
  const Duration reading = read_clock(tree.world, CLOCK_PROCESS_CPUTIME_ID);
  if (!account.reading) {
    // A guest that is resumed from version 1 has seen this on every clock.
    tree.first().life.time = reading;
    for (auto& [id, thread] : tree.first().threads.all()) thread.time_used = reading;
  }
  const Duration used = std::max(reading - account.reading.value_or(reading), Duration::zero());
  account.reading = reading;
  for (const auto& [thread_id, process_id] : account.running) {
    const Duration share = used / std::ssize(account.running);
    if (Process* process = tree.find(process_id)) process->life.time += share;
    if (Thread* thread = tree.scheduler.find(thread_id)) thread->time_used += share;
  }
}

/// Of a resolved clock that is not a thread's.
int process_of_clock(const Process& reader, clockid_t clock) {
  return clock < 0 ? owner_of(clock) : reader.id();
}

}  // namespace

void account_for_time(ProcessTree& tree) {
  if (tree.version == 1 || tree.outcome) return;
  std::vector<std::pair<int, int>> running;
  for (const int id : tree.scheduler.seated()) {
    running.emplace_back(id, tree.scheduler.enrolled(id)->process->id());
  }
  if (running == tree.time.running) return;
  share_out(tree);
  tree.time.running = std::move(running);
  heed_running_threads(tree);
}

clockid_t clock_of_thread(int id) { return ~id * (1 << kClockOwnerShift) | kClockOfThread; }

bool is_thread_clock(clockid_t clock) { return clock < 0 && (clock & kClockOfThread) != 0; }

Thread* owner_of_clock(Process& process, clockid_t clock) {
  return process.threads.find(owner_of(clock));
}

clockid_t resolve_clock(Call& call, clockid_t clock) {
  if (call.in_version_1()) return clock;
  if (clock == CLOCK_THREAD_CPUTIME_ID) return clock_of_thread(call.thread_id());
  if (clock >= 0) return clock;
  const int owner = owner_of(clock);
  if ((clock & kClockKind) == kClockOfDescriptor) {
    call.unsupported("the clock of a device", EINVAL);
  } else if (is_thread_clock(clock)) {
    const int id = owner == 0 ? call.thread_id() : owner;
    if (call.process().threads.find(id) != nullptr) return clock_of_thread(id);
  } else if (owner == 0 || owner == call.process_id() || owner == call.thread_id()) {
    return CLOCK_PROCESS_CPUTIME_ID;
  } else if (call.tree().find(owner) != nullptr) {
    return clock;
  } else if (probe_other_process(call, owner) != -ESRCH) {
    call.unsupported("the clock of a process outside", EINVAL);
  }
  throw Refusal{EINVAL};
}

Duration read_clock(Process& process, clockid_t clock) {
  if (process.version == 1 || !counts_processor_time(clock)) {
    return read_clock(process.world, clock);
  }
  share_out(process.tree);
  if (!is_thread_clock(clock)) {
    const Process* owner = process.tree.find(process_of_clock(process, clock));
    return owner != nullptr ? owner->life.time : Duration::zero();
  }
  const Thread* thread = owner_of_clock(process, clock);
  return thread != nullptr ? thread->time_used : Duration::zero();
}

std::int64_t speed_of(const Process& process, clockid_t clock) {
  return std::ranges::count_if(process.tree.time.running, [&](std::pair<int, int> running) {
    return is_thread_clock(clock) ? running.first == owner_of(clock)
                                  : running.second == process_of_clock(process, clock);
  });
}

Thread* pick_for_sample(Process& process, int signal) {
  const auto unsampled = [](const Thread& thread) {
    return thread.time_used - thread.time_sampled;
  };
  Thread* picked = nullptr;
  for (auto& [id, thread] : process.threads.all()) {
    if (thread.wait || thread.ended || (thread.signals.blocked & set_of(signal)) != 0) continue;
    if (picked == nullptr || unsampled(thread) > unsampled(*picked)) picked = &thread;
  }
  if (picked != nullptr) picked->time_sampled = picked->time_used;
  return picked;
}

}  // namespace twinvm::process
