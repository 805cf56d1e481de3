#pragma once

#include <optional>
#include <vector>

#include "devices/time.h"
#include "engine/replica/hardware.h"
#include "platforms/pc/loader/boot_plan.h"

namespace twinvm::pc {

/// The guest's TSC. It is emulated from the guest's time, or, where nothing has to be repeated and
/// the host's runs at the same rate, it is the host's. It never jumps back between the two.
class TimeStampCounter {
 public:
  TimeStampCounter(unsigned kilohertz, const Landmarks& landmarks, Hardware& hardware)
      : kilohertz_(kilohertz), landmarks_(landmarks), hardware_(hardware) {}

  std::uint64_t read(devices::GuestTime now) const;

  // Both with all processors stopped.
  void go_native(devices::GuestTime now);
  void go_emulated(devices::GuestTime now);

  /// While it is native, turns the trap that a processor has just passed back into an RDTSC.
  /// Linux copies its own code at boot, so only running it shows where the traps are.
  void lift_trap(unsigned cpu);

  /// The kernel has been loaded afresh.
  void forget_traps() { lifted_.clear(); }

  void serialize(auto& archive) { archive(bias_); }

 private:
  std::uint64_t ticks(devices::GuestTime time) const;

  unsigned kilohertz_;
  const Landmarks& landmarks_;
  Hardware& hardware_;
  std::uint64_t bias_ = 0;
  std::optional<std::uint64_t> host_offset_;  ///< Set while it is native.
  std::vector<PhysicalAddress> lifted_;
};

}  // namespace twinvm::pc
