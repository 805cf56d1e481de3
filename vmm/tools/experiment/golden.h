#pragma once

#include <memory>

#include "backends/cpu/system.h"
#include "storage/state/stream.h"
#include "tools/experiment/result.h"
#include "world/host_world.h"

namespace twinvm::experiment {

/// One fault-free run: its recording, and snapshots at the points where faults can be injected.
/// Once it is made, any thread may use it.
class Golden {
 public:
  using GuestMaker = std::function<std::unique_ptr<Guest>(HostWorld&)>;

  struct Settings {
    Duration interval = 10ms;  ///< Between checkpoints.
    unsigned points = 1000;    ///< About how many snapshots to take, if any.
    unsigned patience = 1;
    cpu::Level cpu = cpu::Level::host;
  };

  /// Runs the guest to its end under an overlay, and writes all that `Golden` reads. The guest's
  /// standard input holds `input`, and nothing that it prints is shown. For that while, this
  /// process's descriptors 0 and 1 and 2 are not its own.
  static void record(cpu::System& system, const GuestMaker& make_guest, ByteView input,
                     const Settings& settings, const state::Sink& sink);

  /// Throws an Error if it is damaged, or this host cannot run it.
  Golden(std::unique_ptr<cpu::System> system, const state::Source& source, std::string name);
  Golden(const Golden&) = delete;
  Golden& operator=(const Golden&) = delete;
  ~Golden();

  /// The time for which the guest ran, without its waits and TwinVM's own work.
  Duration duration() const;
  std::size_t point_count() const;
  const Output& output() const;

  struct Contents;
  const Contents& contents() const { return *contents_; }

 private:
  std::unique_ptr<Contents> contents_;
};

}  // namespace twinvm::experiment
