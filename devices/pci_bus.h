#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "devices/interrupt_controller.h"
#include "devices/layout.h"
#include "devices/virtio/block.h"
#include "devices/virtio/fs.h"
#include "devices/virtio/net.h"
#include "devices/virtio/rng.h"

namespace twinvm::devices {

/// PCI bus 0 behind configuration mechanism 1, and the devices on it.
///
/// A register access never touches RAM or a back end. After a write, serve each device that
/// `has_work`. After any access or service, call `signal`.
class PciBus {
 public:
  using Device = std::variant<virtio::Rng, virtio::Block, virtio::Net, virtio::Fs>;
  static constexpr std::size_t kMostDevices = kPciSlots - 1;

  PciBus();

  /// Puts a device into the next slot, with its BAR assigned. Throws an Error if the bus is full.
  void plug(Device device);
  /// In the order of plugging.
  std::span<Device> devices() { return devices_; }
  std::span<const Device> devices() const { return devices_; }

  /// Sizes are 1, 2 or 4.
  static bool claims(std::uint16_t port) { return kPciPorts.contains(port); }
  std::uint32_t read(std::uint16_t port, unsigned size);
  void write(std::uint16_t port, unsigned size, std::uint32_t value);

  /// Sizes are at most 8. Where no BAR is, reads give all ones and writes are dropped.
  std::uint64_t read(PhysicalAddress address, unsigned size);
  void write(PhysicalAddress address, unsigned size, std::uint64_t value);

  /// Passes on the devices' messages and the levels of kPciIrqs.
  void signal(InterruptController& interrupts);

  void serialize(auto& archive) { archive(host_bridge_, devices_, address_); }

 private:
  std::optional<unsigned> selected_slot() const;
  unsigned selected_offset(std::uint16_t port) const;

  PciFunction host_bridge_;
  std::vector<Device> devices_;
  std::uint32_t address_ = 0;
};

}  // namespace twinvm::devices
