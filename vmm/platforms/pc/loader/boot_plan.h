#pragma once

#include <optional>
#include <string>

#include "backends/cpu/registers.h"
#include "base/format/raw.h"
#include "platforms/pc/loader/kernel.h"

namespace twinvm::pc {

/// Unless Linux is given the host's rate, the time-stamp counter counts nanoseconds.
constexpr unsigned kDefaultTscKilohertz = 1'000'000;

struct BootSettings {
  std::uint64_t memory = 0;
  unsigned cpus = 1;
  Bytes initrd;
  std::string append;  ///< The user's part of the command line.
  bool has_disk = false;
  bool has_watchdog = false;
  unsigned linux_tsc_kilohertz = kDefaultTscKilohertz;
};

/// What firmware and a boot loader would leave behind. It is the same for every reset.
struct BootPlan {
  static constexpr std::size_t kSeedSize = 32;

  Protocol protocol = Protocol::elf64;
  std::vector<Segment> segments;
  cpu::Registers registers{};
  /// Where the kernel takes kSeedSize random bytes from.
  std::optional<PhysicalAddress> seed;
  /// Code that runs with interrupts on just after each write to the console.
  std::optional<VirtualAddress> after_console_write;
  /// Functions that follow every entry of the page tables, and would find the probe's.
  std::vector<CodeRange> table_walkers;
  /// Code that stays where it is for as long as the kernel runs.
  std::optional<CodeRange> lasting_code;
  unsigned tsc_kilohertz = kDefaultTscKilohertz;
  /// Whether a reset that Linux marks as warm is the end of a panic.
  bool warm_reset_is_panic = false;

  void serialize(auto& archive) {
    archive(protocol, segments, raw(registers), seed, after_console_write, table_walkers,
            lasting_code, tsc_kilohertz, warm_reset_is_panic);
  }
};

/// Takes the kernel's segments. Throws an Error if something does not fit.
BootPlan plan_boot(Kernel& kernel, BootSettings settings);

}  // namespace twinvm::pc
