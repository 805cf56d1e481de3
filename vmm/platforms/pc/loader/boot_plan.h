#pragma once

#include <optional>
#include <string>

#include "backends/cpu/registers.h"
#include "base/checksum.h"
#include "base/format/raw.h"
#include "base/format/version.h"
#include "platforms/pc/loader/kernel.h"

namespace twinvm::pc {

/// Unless Linux is given the host's rate, the time-stamp counter counts nanoseconds.
constexpr unsigned kDefaultTscKilohertz = 1'000'000;

struct BootSettings {
  std::uint64_t memory = 0;
  unsigned cpus = 1;
  std::string append;  ///< The user's part of the command line.
  bool has_disk = false;
  bool has_watchdog = false;
  unsigned linux_tsc_kilohertz = kDefaultTscKilohertz;

  bool leases_clock = true;

  // These two belong to the kernel, and are not stored.
  Bytes initrd;
  std::optional<std::string> from_disk;  ///< The arguments that a boot loader would give it.

  void serialize(auto& archive) {
    archive(memory, cpus, append, has_disk, has_watchdog, linux_tsc_kilohertz, leases_clock);
  }
};

/// How the kernel, which is the first `segments` of a plan, can be put at a random place.
struct Mobility {
  std::size_t segments = 0;
  std::uint64_t step = 0;  ///< Zero if it stays where it was linked.
  Slide most;
  Relocations relocations;

  void serialize(auto& archive) { archive(segments, step, most, relocations); }
};

/// What firmware and a boot loader would leave behind. It is the same for every reset.
struct BootPlan {
  static constexpr std::size_t kSeedSize = 32;

  Protocol protocol = Protocol::elf64;
  std::vector<Segment> segments;
  cpu::Registers registers{};
  /// Where the kernel takes kSeedSize random bytes from.
  std::optional<PhysicalAddress> seed;
  Landmarks landmarks;
  Mobility mobility;

  unsigned tsc_kilohertz = kDefaultTscKilohertz;
  /// Whether a reset that Linux marks as warm is the end of a panic.
  bool warm_reset_is_panic = false;

  /// Of all that a reboot puts into both replicas alike.
  Checksum checksum() const;

  void serialize(auto& archive) {
    archive(protocol, segments, raw(registers), seed);
    until(1, archive, landmarks.after_console_write, landmarks.table_walkers,
          landmarks.lasting_code);
    archive(tsc_kilohertz, warm_reset_is_panic);
    since(2, archive, landmarks, mobility);
  }
};

/// Takes the kernel's segments. Throws an Error if something does not fit.
BootPlan plan_boot(Kernel& kernel, BootSettings settings);

}  // namespace twinvm::pc
