#pragma once

#include "base/format/version.h"
#include "engine/replica/platform.h"
#include "platforms/process/files/files.h"
#include "platforms/process/memory/address_space.h"
#include "platforms/process/memory/coherent_world.h"
#include "platforms/process/processors.h"
#include "platforms/process/shortcuts/habits.h"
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

/// Where a process stands among the others.
struct Life {
  /// The `terminal` of a process that has the one which TwinVM was started with, if there is one.
  static constexpr ObjectId kOutsideTerminal = UINT64_MAX;

  std::set<int> children;
  int exit_signal = SIGCHLD;
  ObjectId events = 0;  ///< Is notified when it ends, when a child changes, and when it is alone.
  ObjectId terminal = kOutsideTerminal;
  int vfork_parent = 0;  ///< The thread that waits until it has left their memory.
  bool has_executed = false;
  bool holds_id = false;  ///< The World keeps its id from the host's processes.
  Duration started{};     ///< On CLOCK_BOOTTIME.

  bool stopped = false;
  std::optional<int> change;  ///< The status of a stop or continuation that nobody has waited for.
  std::optional<int> status;  ///< As from wait. It is set as soon as its threads are to end.
  bool zombie = false;        ///< They have ended, and it holds nothing any more.
  bool gone = false;          ///< Only the first process is kept so, for what it tells of the run.

  Duration time{};           ///< Of the processors'.
  Duration children_time{};  ///< The same of those that it has waited for.

  void serialize(auto& archive) {
    archive(children, exit_signal, events, terminal, vfork_parent, has_executed, holds_id, started,
            stopped, change, status, zombie, gone, time, children_time);
  }
};

struct SavedIds {
  std::uint32_t user = 0;
  std::uint32_t group = 0;

  void serialize(auto& archive) { archive(user, group); }
};

/// All that a kernel would know about one process.
struct Process {
  explicit Process(ProcessTree& its_tree);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  int id() const { return facts.id; }
  bool is_first() const;
  /// Not for a zombie.
  AddressSpace& memory() const;
  /// Whether it has ended, or the whole run has.
  bool ended() const;

  /// Ends the run, because the program has asked for something that `twinvm exec` lacks.
  void stop_at(std::string_view what) const;
  /// The same, for what version 1 remembered in case the program failed.
  void note_unsupported(std::string_view what) const;

  /// What /proc/self/maps calls it, which may be nothing.
  std::string name_of(const Region& region) const;

  ProcessTree& tree;
  const std::uint32_t& version;
  World& world;
  Processors& cpus;
  Scheduler& scheduler;

  Files files;
  SpaceId space = 0;
  Threads threads{*this, scheduler};
  ProcessFacts facts;
  Image image;
  ProcessSignals signals;
  Timers timers;
  std::map<int, std::uint64_t> options;  ///< Settings of prctl that only need to be remembered.
  Life life;
  Habits habits;
  /// Set once it has changed its user or groups, which are otherwise TwinVM's.
  std::optional<SavedIds> saved_ids;

  void serialize(auto& archive) {
    archive(files, space, threads, raw(facts), image, signals, timers, options, life, habits,
            saved_ids);
  }
};

}  // namespace twinvm::process
