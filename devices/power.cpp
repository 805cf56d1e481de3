#include "devices/power.h"

#include <misc/pvpanic.h>

#include "devices/bits.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

constexpr PortRange kStatusPorts{kPmEventPorts.first, 2};
constexpr PortRange kEnablePorts{kPmEventPorts.first + 2, 2};

constexpr std::uint16_t kPowerButton = 1 << 8;
constexpr std::uint16_t kSciEnabled = 1 << 0;
constexpr std::uint16_t kSleep = 1 << 13;
constexpr std::uint8_t kResetNow = 1 << 2;

/// Ready for a command, so that a guest that wants a reset does not wait. Its output never
/// empties, which is how Linux recognises at once that there is no controller.
constexpr std::uint8_t kKeyboardStatus = 0xfd;
/// The commands from 0xf0 up pulse the lines whose bits are clear. Bit 0 is reset.
constexpr bool pulses_reset(std::uint8_t command) { return command >= 0xf0 && !bit(command, 0); }

}  // namespace

bool Power::claims(std::uint16_t port) {
  return kPmEventPorts.contains(port) || kPmControlPorts.contains(port) ||
         kPmTimerPorts.contains(port) || port == kResetPort || port == kKeyboardCommandPort ||
         port == kPanicPort;
}

std::uint32_t Power::read(std::uint16_t port, unsigned size, GuestTime now) const {
  std::uint32_t value = 0;
  for (unsigned i = 0; i < std::min<unsigned>(size, sizeof value); ++i) {
    value |= std::uint32_t{read_byte(port + i, now)} << 8 * i;
  }
  return value;
}

PowerRequest Power::write(std::uint16_t port, unsigned size, std::uint32_t value) {
  for (unsigned i = 0; i < std::min<unsigned>(size, sizeof value); ++i) {
    const PowerRequest request = write_byte(port + i, field(value, 8 * i, 8));
    if (request != PowerRequest::none) return request;
  }
  return PowerRequest::none;
}

void Power::press_button() { status_ |= kPowerButton; }

std::uint8_t Power::read_byte(std::uint16_t port, GuestTime now) const {
  const auto byte_of = [&](std::uint64_t value, PortRange ports) {
    return field(value, 8 * (port - ports.first), 8);
  };
  if (kStatusPorts.contains(port)) return byte_of(status_, kStatusPorts);
  if (kEnablePorts.contains(port)) return byte_of(enabled_, kEnablePorts);
  if (kPmControlPorts.contains(port)) return byte_of(control_ | kSciEnabled, kPmControlPorts);
  if (kPmTimerPorts.contains(port)) return byte_of(kTimerFrequency.ticks_in(now), kPmTimerPorts);
  if (port == kResetPort) return reset_control_;
  if (port == kKeyboardCommandPort) return kKeyboardStatus;
  if (port == kPanicPort) return PVPANIC_PANICKED;
  return all_ones(1);
}

PowerRequest Power::write_byte(std::uint16_t port, std::uint8_t value) {
  // The 16-bit registers are at even ports.
  const std::uint16_t lane = 0xff << port % 2 * 8;
  const std::uint16_t placed = value << port % 2 * 8;
  if (kStatusPorts.contains(port)) status_ &= ~placed;
  if (kEnablePorts.contains(port)) set_masked(enabled_, lane, placed);
  if (kPmControlPorts.contains(port)) {
    set_masked(control_, lane, placed & ~kSleep);
    const bool off = (placed & kSleep) != 0 && field(control_, 10, 3) == kSoftOff;
    if (off) return PowerRequest::power_off;
  }
  if (port == kResetPort) {
    reset_control_ = value & ~kResetNow;
    if ((value & kResetNow) != 0) return PowerRequest::reset;
  }
  if (port == kKeyboardCommandPort && pulses_reset(value)) return PowerRequest::reset;
  if (port == kPanicPort && (value & PVPANIC_PANICKED) != 0) return PowerRequest::panic;
  return PowerRequest::none;
}

}  // namespace twinvm::devices
