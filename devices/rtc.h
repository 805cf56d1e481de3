#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "devices/time.h"

namespace twinvm::devices {

/// The MC146818 clock and its RAM. It shows the wall clock, plus what the guest has set it by.
/// An update takes no time, so the guest never waits for one.
class Rtc {
 public:
  static constexpr std::uint8_t kCenturyIndex = 0x32;

  Rtc();

  /// `offset` is 0 for the index port and 1 for the data port.
  std::uint8_t read(unsigned offset, WallTime now);
  void write(unsigned offset, std::uint8_t value, WallTime now);

  /// The level of the interrupt line.
  bool interrupt() const;

  void advance(WallTime now);
  /// When `advance` could next raise the line. A wall-clock time, unlike other devices' deadlines.
  WallTime deadline() const;

  void serialize(auto& archive) { archive(ram_, adjustment_, seen_, index_); }

 private:
  bool oscillating() const;
  bool running() const;
  std::chrono::sys_seconds clock(WallTime now) const;
  void show_time(WallTime now);
  void adopt_time(WallTime now);
  WallTime next_update() const;
  WallTime next_alarm() const;
  WallTime next_period() const;

  std::uint8_t encode(unsigned value) const;
  unsigned decode(std::uint8_t value) const;
  std::uint8_t encode_hour(unsigned hour) const;
  unsigned decode_hour(std::uint8_t value) const;

  std::array<std::uint8_t, 128> ram_{};
  std::chrono::seconds adjustment_{};
  std::optional<WallTime> seen_;  ///< The flags are up to date until here.
  std::uint8_t index_ = 0;
};

}  // namespace twinvm::devices
