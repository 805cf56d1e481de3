#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace twinvm::devices {

/// A 16550A on an infinitely fast line: what the guest writes is sent at once.
class Uart {
 public:
  /// With this much output uncollected, the transmitter reports that it is busy.
  static constexpr std::size_t kOutputLimit = 64 * kKiB;

  /// `offset` counts from the first of the eight ports.
  std::uint8_t read(unsigned offset);
  void write(unsigned offset, std::uint8_t value);

  /// The level of the interrupt line. Any call that is not const may change it.
  bool interrupt() const;

  /// How many bytes `receive` can take. Zero until the guest listens, so that what is typed ahead
  /// survives the driver's start.
  std::size_t room() const;
  /// Returns how many bytes it took.
  std::size_t receive(ByteView input);

  ByteView output() const { return output_; }
  Bytes take_output();

  void serialize(auto& archive) {
    archive(input_, output_, divisor_, enabled_interrupts_, fifo_control_, line_control_,
            modem_control_, modem_changes_, scratch_, spare_polls_, overrun_, transmit_interrupt_);
  }

 private:
  std::uint8_t read_data();
  std::uint8_t read_identification();
  std::uint8_t read_line_status();
  void transmit(std::uint8_t value);
  void enable_interrupts(std::uint8_t value);
  void control_fifo(std::uint8_t value);
  void control_modem(std::uint8_t value);

  std::uint8_t cause() const;
  std::uint8_t modem_lines() const;
  std::size_t capacity() const;
  bool listening() const;
  bool can_transmit() const { return output_.size() < kOutputLimit; }

  Bytes input_;
  Bytes output_;
  std::uint16_t divisor_ = 1;
  std::uint8_t enabled_interrupts_ = 0;
  std::uint8_t fifo_control_ = 0;
  std::uint8_t line_control_ = 0;
  std::uint8_t modem_control_ = 0;
  std::uint8_t modem_changes_ = 0;
  std::uint8_t scratch_ = 0;
  std::uint8_t spare_polls_ = 0;  ///< Reads of the line status that no transmission explains.
  bool overrun_ = false;
  bool transmit_interrupt_ = false;
};

}  // namespace twinvm::devices
