#pragma once

#include <future>
#include <memory>

#include "tools/control/report.h"
#include "tools/launch/options.h"
#include "world/host_world.h"

namespace twinvm::launch {

/// What --checkpoint-dir and `twinvm resume` add to a run.
class SavingOption {
 public:
  /// Locks the directory, if there is one. For a resumed guest it brings the files and `host` back
  /// to the checkpoint, and sets up `system` and `settings`. It must outlive the Machine.
  SavingOption(const RunOptions& options, const Guest& guest, cpu::System& system, HostWorld& host,
               ras::Health& health, Machine::Settings& settings);
  SavingOption(const SavingOption&) = delete;
  SavingOption& operator=(const SavingOption&) = delete;
  ~SavingOption();

  explicit operator bool() const { return parts_ != nullptr; }

  /// Runs the machine, and saves it meanwhile.
  Outcome run(Machine& machine);

  /// The guest has ended by itself, and all its output has left.
  void finish(const Outcome& outcome);

  /// Whether the run has ended with a last save, which holds what output is left.
  bool suspended() const;

  // Any thread may make these calls.

  std::shared_future<void> request();

  /// Does a member's part of `twinvm group checkpoint`.
  control::Json take_group_step(const std::string& step, const control::Json& arguments);

  /// Has the guest saved and ended, as SIGTERM asks. False if that is not for this option to do.
  bool suspend(Machine& machine);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// QMP's save-state and load-state, for a paused guest.
void save_state(const Fd& to, Machine& machine, const Guest& guest, const cpu::System& system,
                HostWorld& host);
void load_state(const Fd& from, Machine& machine, const Guest& guest, HostWorld& host);

}  // namespace twinvm::launch
