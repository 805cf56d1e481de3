#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "devices/interrupt_message.h"

namespace twinvm::devices {

/// An I/O APIC. A line's level means "asserted", whatever polarity the guest programs.
class IoApic {
 public:
  static constexpr unsigned kPins = 24;

  IoApic();

  std::uint32_t read(unsigned offset) const;
  void write(unsigned offset, std::uint32_t value);

  void set_line(unsigned pin, bool level);
  void end_interrupt(std::uint8_t vector);
  /// Whether the guest routes the PIC's output through pin 0.
  bool passes_pic() const;

  /// The next message to deliver. Drain these after every change.
  std::optional<InterruptMessage> take_message();

  void serialize(auto& archive) { archive(entries_, levels_, edges_, selected_, id_); }

 private:
  std::uint32_t read_selected() const;
  void write_selected(std::uint32_t value);

  std::array<std::uint64_t, kPins> entries_{};
  std::uint32_t levels_ = 0;
  std::uint32_t edges_ = 0;
  std::uint8_t selected_ = 0;
  std::uint8_t id_ = 0;
};

}  // namespace twinvm::devices
