#pragma once

#include "devices/interrupt_controller.h"
#include "devices/pci_bus.h"
#include "devices/pit.h"
#include "devices/power.h"
#include "devices/rtc.h"
#include "devices/uart.h"
#include "devices/watchdog.h"
#include "platforms/pc/backends.h"
#include "platforms/pc/command_disk.h"
#include "platforms/pc/configuration.h"
#include "platforms/pc/console.h"
#include "platforms/pc/fault_queue.h"
#include "platforms/pc/guest_clock.h"
#include "platforms/pc/share/server.h"

namespace twinvm::pc {

/// The PC's devices, wired to one another and to the World.
class Board {
 public:
  Board(const Configuration& configuration, GuestMemory& memory, World& world);

  /// Starts the clock, and opens the shared folders.
  void power_on();
  /// Resets every device but the battery-backed clock.
  void reset();

  void access(const cpu::PortAccess& access);
  void access(unsigned cpu, const cpu::MemoryAccess& access);

  /// Runs the timers, and moves whatever data waits. `busy` says whether any processor is.
  void attend(bool busy);
  Wakeup wakeup(bool busy) const;

  void press_power_button();
  void feed_watchdog() { watchdog_.feed(now()); }
  /// Makes a device write where it should not, `count` times.
  void inject_stray_dma(std::size_t device, unsigned count);
  /// What the guest has asked of the power supply since the last call.
  devices::PowerRequest take_power_request() { return std::exchange(power_request_, {}); }

  devices::GuestTime now() { return clock_.read(world_); }
  /// Leaves the clock as it is.
  devices::GuestTime peek_at_clock() const { return GuestClock{clock_}.read(world_); }
  Instant instant(devices::GuestTime time) const { return clock_.instant(time); }
  const CommandReport& command() const { return command_; }
  devices::InterruptController& interrupts() { return interrupts_; }
  const devices::InterruptController& interrupts() const { return interrupts_; }
  bool uart_interrupts() const { return uart_.interrupt(); }
  Console& console() { return console_; }
  const Console& console() const { return console_; }

  void serialize(auto& archive) {
    archive(clock_, console_, interrupts_, pit_, rtc_, uart_, power_, pci_, last_tick_,
            network_unplugged_);
    if (configuration_.monitoring.present) archive(watchdog_, fault_queue_);
    if (configuration_.version >= 2) archive(console_.routes, command_, shares_);
  }

 private:
  std::uint32_t read_port(std::uint16_t port, unsigned width);
  void write_port(std::uint16_t port, unsigned width, std::uint32_t value);
  std::uint8_t read_byte(std::uint16_t port);
  void write_byte(std::uint16_t port, std::uint8_t value);

  void run_timers(devices::GuestTime time, bool busy);
  devices::GuestTime next_tick(bool busy) const;
  bool is_watchdog(std::uint16_t port) const;
  void write_watchdog(std::uint16_t port, std::uint16_t value);
  void bark();
  void collect_dma_faults(std::size_t device);
  void exchange_with_console();
  void serve_pci();
  void serve_disk(devices::virtio::Block& block, std::size_t index);
  void receive_frames();
  bool awaits_frames() const;

  const Configuration& configuration_;
  ReplicaRam ram_;
  World& world_;
  devices::PowerRequest power_request_ = devices::PowerRequest::none;

  GuestClock clock_;
  Console console_;
  devices::InterruptController interrupts_;
  devices::Pit pit_;
  devices::Rtc rtc_;
  devices::Uart uart_;
  devices::Power power_;
  devices::Watchdog watchdog_;
  devices::PciBus pci_;
  FaultQueue fault_queue_;
  CommandReport command_;
  std::vector<share::Session> shares_;
  devices::GuestTime last_tick_{};
  bool network_unplugged_ = false;
};

}  // namespace twinvm::pc
