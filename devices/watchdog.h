#pragma once

#include <cstdint>

#include "devices/layout.h"
#include "devices/time.h"

namespace twinvm::devices {

/// A countdown that the guest must keep restarting. ACPI's watchdog action table describes it, so
/// that Linux drives it with wdat_wdt.
class Watchdog {
 public:
  static constexpr Duration kTick = 1s;

  static constexpr std::uint16_t kFeedPort = kWatchdogPorts.first;       ///< Any write restarts it.
  static constexpr std::uint16_t kRunPort = kWatchdogPorts.first + 1;    ///< 1 while it runs.
  static constexpr std::uint16_t kTicksPort = kWatchdogPorts.first + 2;  ///< 16 bits.

  std::uint16_t read(std::uint16_t port) const {
    return port == kTicksPort ? ticks_ : port == kRunPort && running_ ? 1 : 0;
  }

  void write(std::uint16_t port, std::uint16_t value, GuestTime now) {
    if (port == kRunPort) running_ = (value & 1) != 0;
    if (port == kTicksPort && value != 0) ticks_ = value;
    feed(now);
  }

  void feed(GuestTime now) { deadline_ = running_ ? now + ticks_ * kTick : kNoDeadline; }

  /// Whether it has run out. It then waits to be fed again.
  bool expire(GuestTime now) {
    if (now < deadline_) return false;
    deadline_ = kNoDeadline;
    return true;
  }

  GuestTime deadline() const { return deadline_; }

  void serialize(auto& archive) { archive(deadline_, ticks_, running_); }

 private:
  GuestTime deadline_ = kNoDeadline;
  std::uint16_t ticks_ = 30;
  bool running_ = false;
};

}  // namespace twinvm::devices
