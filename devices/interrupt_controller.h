#pragma once

#include <cstdint>
#include <vector>

#include "base/address.h"
#include "devices/io_apic.h"
#include "devices/local_apic.h"
#include "devices/pic.h"

namespace twinvm::devices {

/// The PIC, the I/O APIC and every processor's local APIC, wired as in a PC.
class InterruptController {
 public:
  /// From 1 to kMostCpus processors.
  explicit InterruptController(unsigned cpus = 1);

  // The guest's side.

  static bool claims(std::uint16_t port) { return Pic::claims(port); }
  std::uint8_t read(std::uint16_t port) { return pic_.read(port); }
  void write(std::uint16_t port, std::uint8_t value) { pic_.write(port, value); }

  static bool claims(PhysicalAddress address);
  std::uint32_t read(unsigned cpu, PhysicalAddress address, GuestTime now);
  void write(unsigned cpu, PhysicalAddress address, std::uint32_t value, GuestTime now);

  /// Whether an access here depends on the time. If not, any earlier time will do for `now`.
  static bool needs_time(PhysicalAddress address);

  // The devices' side.

  /// Repeating a line's level changes nothing, and is cheap.
  void set_line(unsigned irq, bool level);
  void pulse(unsigned irq);
  void send(Msi msi);

  /// Runs the local APICs' timers.
  void advance(GuestTime now);
  GuestTime deadline() const;

  // The processors' side.

  bool has_interrupt(unsigned cpu) const;
  /// The vector to inject. Call it only when the processor can take an interrupt.
  std::uint8_t acknowledge(unsigned cpu);

  bool has_signals(unsigned cpu) const { return apics_[cpu].signals().any(); }
  CpuSignals take_signals(unsigned cpu) { return apics_[cpu].take_signals(); }
  /// Such a processor runs nothing. All but processor 0 start out so, and return to it on INIT.
  bool awaits_startup(unsigned cpu) const { return apics_[cpu].awaits_startup(); }

  std::uint8_t cr8(unsigned cpu) const { return apics_[cpu].cr8(); }
  void set_cr8(unsigned cpu, std::uint8_t value) { apics_[cpu].set_cr8(value); }
  /// Follows the enable bit of IA32_APIC_BASE, which starts out set.
  void set_apic_present(unsigned cpu, bool present) { apics_[cpu].set_present(present); }

  void serialize(auto& archive) { archive(pic_, io_apic_, apics_); }

 private:
  bool has_pic_interrupt(unsigned cpu) const;
  void deliver(const InterruptMessage& message, const LocalApic* sender = nullptr);
  void drain_io_apic();

  Pic pic_;
  IoApic io_apic_;
  std::vector<LocalApic> apics_;
};

}  // namespace twinvm::devices
