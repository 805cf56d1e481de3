#pragma once

#include <optional>

#include "cli/command_line.h"
#include "machine/machine.h"
#include "nested/host.h"

namespace twinvm::cli {

/// The options of every command that runs a guest.
struct RunOptions {
  Machine::Settings machine;
  std::optional<std::uint64_t> memory;
  std::optional<unsigned> cpus;
  nested::HostOption host = nested::HostOption::kAuto;
  Arguments faults;
  double fault_rate = 0;
  std::optional<std::uint64_t> seed;
  bool overlay = false;
  std::string report;
  std::string events;
  std::string qmp;
  bool allow_switch = false;

  /// Whether changes to files and disks stay in memory, as asked for or as faults require.
  bool uses_overlay() const {
    return overlay || (machine.mode == Mode::performance && (fault_rate > 0 || !faults.empty()));
  }
};

void add_run_options(Command& command, RunOptions& options);

}  // namespace twinvm::cli
