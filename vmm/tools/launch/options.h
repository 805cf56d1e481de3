#pragma once

#include <optional>
#include "backends/hosts/hosts.h"
#include "backends/nested/host.h"
#include "engine/machine/machine.h"

namespace twinvm::launch {

struct Standing;

using Arguments = std::vector<std::string>;

/// The options of every command that runs a guest.
struct RunOptions {
  Machine::Settings machine;
  ras::Policy policy;
  std::optional<std::uint64_t> memory;
  std::optional<unsigned> cpus;
  std::optional<cpu::Level> cpu;
  hosts::Kind host = hosts::Kind::automatic;
  std::function<std::unique_ptr<cpu::System>(hosts::Kind)> open_host = hosts::open;
  Arguments faults;
  double fault_rate = 0;
  std::optional<std::uint64_t> seed;
  bool overlay = false;
  std::string report;
  std::string events;
  std::string qmp;
  bool allow_switch = false;
  std::string record;
  std::string gdb;
  std::string gdb_process;
  std::string core;
  std::string network;  ///< These four are for a booted guest.
  Arguments forwards;
  Duration disk_timeout = 30s;
  bool unconfined = true;  ///< The process may have more to do after the run.

  std::string checkpoint_dir;
  std::optional<Duration> save_every;
  std::string shared;
  Arguments standby;
  std::optional<Duration> standby_timeout;

  /// Set by `twinvm standby`.
  Standing* standing = nullptr;

  /// Set by `twinvm resume`.
  struct Resume {
    std::uint64_t run = 0;
    Arguments accepted;
    bool again = false;
  };
  std::optional<Resume> resume;

  /// Which of the options that a checkpoint remembers were given.
  bool mode_given = false;
  bool interval_given = false;

  /// Whether changes to files and disks stay in memory, as asked for or as faults require.
  bool uses_overlay() const;

  /// Settles `host`. True if that is the nested one.
  [[nodiscard]] bool choose_host(bool booted, const std::optional<cpu::Cpuid>& stored = {});
};

}  // namespace twinvm::launch
