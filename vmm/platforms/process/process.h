#pragma once

#include "base/format/version.h"
#include "engine/replica/platform.h"
#include "platforms/process/files/files.h"
#include "platforms/process/memory/address_space.h"
#include "platforms/process/memory/coherent_world.h"
#include "platforms/process/processors.h"
#include "platforms/process/threads/threads.h"
#include "platforms/process/time/account.h"
#include "platforms/process/time/timers.h"
#include "world/process_facts.h"

namespace twinvm::process {

/// The program that a process runs now.
struct Image {
  std::string name;  ///< For messages.
  std::string path;
  Range heap;
  Range stack;
  Range arguments;
  Range environment;
  Bytes auxiliary_vector;

  void serialize(auto& archive) {
    archive(name, path, heap, stack, arguments, environment, auxiliary_vector);
  }
};

/// All that a kernel would know about one process.
struct Process {
  Process(Hardware& hardware, World& outside, std::uint64_t memory_limit);

  // The first of these to be called sets the outcome.
  void exit(int status);
  void end_by_signal(int signal, std::string message);
  void abandon(const MappingFailure& failure);  ///< It writes nothing back.

  /// Ends the run, because the program has asked for something that `twinvm exec` lacks.
  void stop_at(std::string_view what);

  /// The same, for what version 1 remembered in case the program failed.
  void note_unsupported(std::string_view what);

  /// What /proc/self/maps calls it, which may be nothing.
  std::string name_of(const Region& region) const;

  /// Of the format. It is 1 while a recording or golden run of that version is replayed, where each
  /// request and each byte of state must be what it was then.
  std::uint32_t version = kFormatVersion;

  Files files{version};
  AddressSpace memory;
  CoherentWorld world;
  Processors cpus;
  Threads threads;

  ProcessFacts facts;
  Image image;
  ProcessSignals signals;
  Timers timers;
  TimeAccount time;

  int last_thread_id = 0;
  std::uint64_t futex_tickets = 0;
  std::uint64_t time_stamp = 0;          ///< The last that RDTSC gave.
  std::optional<Instant> slice_end;      ///< Set while threads queue for a processor.
  bool retry_wanted = false;             ///< See Call::retry_waiting_calls.
  std::map<int, std::uint64_t> options;  ///< Settings of prctl that only need to be remembered.
  std::vector<std::string> unsupported;  ///< Only in version 1.
  std::optional<Outcome> outcome;

  void serialize(auto& archive) {
    archive(files, memory, threads, raw(facts), image, signals, timers, last_thread_id,
            futex_tickets, time_stamp, slice_end, retry_wanted, options, unsupported, outcome);
    since(2, archive, time);
  }

 private:
  void end(Outcome result, bool may_blame_unsupported);
};

}  // namespace twinvm::process
