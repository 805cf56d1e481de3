#pragma once

#include <map>
#include <memory>
#include <set>

#include "platforms/process/family/jobs.h"
#include "platforms/process/files/locks.h"
#include "platforms/process/ipc/system_v.h"
#include "platforms/process/process.h"
#include "platforms/process/shortcuts/shortcuts.h"
#include "platforms/process/sockets/socket.h"
#include "platforms/process/terminals/terminal.h"

namespace twinvm::process {

/// The guest of `twinvm exec`: its processes, and all that they have in common.
struct ProcessTree {
  ProcessTree(Hardware& hardware, World& outside, std::uint64_t memory_limit);

  Process& first() const { return *processes.at(first_id); }
  /// A zombie is found too. Null if there is no such process.
  Process* find(int id) const;
  /// The one that has a processor, or else the oldest that has not ended, or else the first.
  Process& current(std::optional<unsigned> cpu) const;

  /// Has the calls run again that wait for an object.
  void notify(ObjectId object);

  // The first of these to be called ends the run.
  void end(Outcome how, bool may_blame_unsupported = false);
  void abandon(const MappingFailure& failure);  ///< It writes no mapping back.

  /// Of the format. It is 1 while a recording or golden run of that version is replayed, where each
  /// request and each byte of state must be what it was then.
  std::uint32_t version = kFormatVersion;

  OpenFiles open_files{version};
  Spaces memory;
  CoherentWorld world{memory, version};
  Processors cpus;
  Scheduler scheduler{cpus};
  Sockets sockets;
  Terminals terminals;
  RecordLocks locks;
  SystemV system_v;
  Jobs jobs;
  TimeAccount time;
  Shortcuts shortcuts{*this};
  bool traps_x87_stores = false;

  std::map<int, std::unique_ptr<Process>> processes;
  int first_id = 0;
  std::size_t living = 0;  ///< Those that have no status yet.
  std::set<int> dying;     ///< Those that have, and are not zombies yet.
  std::set<int> timed;     ///< Those that may have timers.
  std::set<int> stirred;   ///< Threads that may have a signal to take. Empty between exits.

  int last_thread_id = 0;
  std::uint64_t futex_tickets = 0;
  std::uint64_t time_stamp = 0;      ///< The last that RDTSC gave.
  std::optional<Instant> slice_end;  ///< Set while threads queue for a processor.
  std::optional<Outcome> result;     ///< How the first process has ended.
  std::optional<Outcome> outcome;

  /// For a debugger. It hears of each process that ends while others go on.
  std::function<void(const Process&)> on_end;

  // Of version 1.
  bool retry_wanted = false;  ///< Of all waiting calls.
  std::vector<std::string> unsupported;
};

}  // namespace twinvm::process
