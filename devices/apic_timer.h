#pragma once

#include <cstdint>

#include "devices/time.h"

namespace twinvm::devices {

/// The counter in a local APIC. Call `advance` with the present time before anything else.
class ApicTimer {
 public:
  /// The rate before the divider.
  static constexpr Frequency kBusFrequency{1'000'000'000};

  /// Whether the count has reached zero since the last call. Missed periods count as one.
  bool advance(GuestTime now, bool periodic);
  GuestTime deadline() const;

  std::uint32_t initial_count() const { return initial_count_; }
  std::uint32_t current_count(GuestTime now) const;
  void start(std::uint32_t count, GuestTime now);

  std::uint32_t divide_configuration() const { return divide_configuration_; }
  void configure_divider(std::uint32_t value, GuestTime now);

  void serialize(auto& archive) {
    archive(expiry_, quiet_until_, initial_count_, divide_configuration_);
  }

 private:
  Duration tick() const;

  GuestTime expiry_ = kNoDeadline;
  GuestTime quiet_until_{};  ///< Holds a periodic timer to kShortestPeriod.
  std::uint32_t initial_count_ = 0;
  std::uint32_t divide_configuration_ = 0;
};

}  // namespace twinvm::devices
