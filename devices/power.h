#pragma once

#include <cstdint>

#include "devices/time.h"

namespace twinvm::devices {

enum class PowerRequest { none, power_off, reset, panic };

/// Every way for a guest to stop: ACPI's fixed registers (with its timer and power button), the
/// reset port, the reset line of an otherwise absent keyboard controller, and pvpanic.
class Power {
 public:
  static constexpr Frequency kTimerFrequency{3'579'545};
  /// The sleep type that turns the machine off.
  static constexpr std::uint8_t kSoftOff = 5;
  /// What to write to kResetPort.
  static constexpr std::uint8_t kResetValue = 0x06;

  /// Ask this before the PCI bus, among whose ports kResetPort lies. Sizes are 1, 2 or 4.
  static bool claims(std::uint16_t port);
  /// Only kPmTimerPorts look at the time.
  std::uint32_t read(std::uint16_t port, unsigned size, GuestTime now) const;
  [[nodiscard]] PowerRequest write(std::uint16_t port, unsigned size, std::uint32_t value);

  void press_button();
  /// The level of kSciIrq.
  bool interrupt() const { return (status_ & enabled_) != 0; }

  void serialize(auto& archive) { archive(status_, enabled_, control_, reset_control_); }

 private:
  std::uint8_t read_byte(std::uint16_t port, GuestTime now) const;
  PowerRequest write_byte(std::uint16_t port, std::uint8_t value);

  std::uint16_t status_ = 0;
  std::uint16_t enabled_ = 0;
  std::uint16_t control_ = 0;
  std::uint8_t reset_control_ = 0;
};

}  // namespace twinvm::devices
