#pragma once

#include "platforms/process/call.h"
#include "platforms/process/memory/address_space.h"
#include "platforms/process/processors.h"
#include "platforms/process/signals/signal.h"

namespace twinvm::process {

struct FutexWait {
  /// The `bits` of a wait for a lock with priority inheritance, which no wake matches.
  static constexpr std::uint32_t kForLock = 0;

  VirtualAddress address;
  std::uint32_t bits = 0;
  std::uint64_t ticket = 0;  ///< The lowest has waited longest.

  WordId word;

  void serialize(auto& archive) {
    archive(address, bits, ticket);
    since(2, archive, word);
  }
};

struct Scheduling {
  int policy = 0;  ///< As from sched_setscheduler.
  int priority = 0;
  int rank = 0;                 ///< The priority that is in force. Version 1 had none.
  std::optional<int> niceness;  ///< If it is not the inherited one. It is only remembered.
  Bytes affinity;               ///< A bit for each processor, or empty for all.

  bool allows(unsigned cpu) const {
    return affinity.empty() || (affinity[cpu / 8] >> cpu % 8 & 1) != 0;
  }

  void serialize(auto& archive) {
    archive(policy, priority);
    since(2, archive, rank, niceness, affinity);
  }
};

struct Thread {
  int id = 0;
  Process* process = nullptr;
  std::string name;
  Scheduling scheduling;

  /// Its registers, unless they are `loaded` into its processor.
  Context context;
  std::optional<unsigned> cpu;
  bool loaded = false;
  /// It will not run again, and goes as soon as its processor stops.
  bool ended = false;
  /// It could run, if its process were not stopped.
  bool parked = false;

  /// Set while it waits in a system call. Its registers then still hold the number and arguments.
  std::optional<Wait> wait;
  bool yielded = false;  ///< The wait is only a Yield.
  Progress progress;
  std::optional<FutexWait> futex;

  ThreadSignals signals;
  VirtualAddress id_to_clear;  ///< When it ends.
  VirtualAddress robust_list;

  Duration time_used{};     ///< Of a processor's, as of the TimeAccount's last reading.
  Duration time_sampled{};  ///< The same when a timer of the process's time last picked it.

  void serialize(auto& archive) {
    archive(id, name, scheduling, context, cpu, loaded, ended, wait, yielded, progress, futex,
            signals, id_to_clear, robust_list);
    since(2, archive, time_used, time_sampled, parked);
  }
};

}  // namespace twinvm::process
