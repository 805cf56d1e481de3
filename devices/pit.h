#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "devices/time.h"

namespace twinvm::devices {

/// The 8254 timer, and port 0x61 with the gate and output of its third channel.
class Pit {
 public:
  static constexpr Frequency kFrequency{1'193'182};

  static bool claims(std::uint16_t port);
  std::uint8_t read(std::uint16_t port, GuestTime now);
  void write(std::uint16_t port, std::uint8_t value, GuestTime now);

  /// Whether channel 0's output has risen since the last call. If so, pulse kPitIrq.
  bool advance(GuestTime now);
  /// When `advance` will next return true.
  GuestTime deadline() const { return deadline_; }

  void serialize(auto& archive) { archive(channels_, deadline_, speaker_); }

 private:
  class Channel {
   public:
    void program(std::uint8_t control);
    void latch_count(GuestTime now);
    void latch_status(GuestTime now);
    std::uint8_t read(GuestTime now);
    void write(std::uint8_t value, GuestTime now);
    void set_gate(bool level, GuestTime now);

    bool output(GuestTime now) const;
    GuestTime next_rise(GuestTime now) const;

    void serialize(auto& archive) {
      archive(started_, ticks_before_, period_, latched_count_, latched_status_, low_byte_,
              control_, gate_, counting_, read_high_);
    }

   private:
    enum class Mode { terminal_count, one_shot, rate, square_wave, strobe, triggered_strobe };

    Mode mode() const;
    bool waits_for_trigger() const;
    bool paused() const { return !gate_ && !waits_for_trigger(); }
    std::uint32_t modulus() const;
    void start(GuestTime now);
    std::uint64_t ticks(GuestTime now) const;
    std::uint16_t count(GuestTime now) const;

    GuestTime started_{};
    std::uint64_t ticks_before_ = 0;  ///< Counted before the gate last fell.
    std::uint32_t period_ = 0;        ///< Zero until a count is written.
    std::optional<std::uint16_t> latched_count_;
    std::optional<std::uint8_t> latched_status_;
    std::optional<std::uint8_t> low_byte_;  ///< Of a count that is half written.
    std::uint8_t control_ = 0x36;           ///< Both bytes, square wave.
    bool gate_ = true;
    bool counting_ = false;
    bool read_high_ = false;
  };

  void command(std::uint8_t value, GuestTime now);

  std::array<Channel, 3> channels_;
  GuestTime deadline_ = kNoDeadline;
  std::uint8_t speaker_ = 0;
};

}  // namespace twinvm::devices
