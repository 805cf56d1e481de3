#include "devices/pci_bus.h"

#include "base/error.h"
#include "devices/bits.h"

namespace twinvm::devices {
namespace {

/// Red Hat's generic host bridge, for which no guest has a driver or a quirk.
constexpr PciIdentity kHostBridge{.vendor = 0x1b36, .device = 0x0008, .class_code = 0x06'00'00};

constexpr unsigned kWord = sizeof(std::uint32_t);
constexpr std::uint16_t kAddressPort = kPciPorts.first;
constexpr PortRange kDataPorts{kAddressPort + kWord, kWord};
constexpr std::uint32_t kAddressEnabled = 1U << 31;
constexpr std::uint32_t kSlotBits = 0x0000'f800;
constexpr std::uint32_t kRegisterBits = 0x0000'00fc;
/// With AMD's four extra register bits, so that those registers are absent and not aliases.
constexpr std::uint32_t kAddressWritable = 0x8fff'fffc;

virtio::Transport& transport_of(PciBus::Device& device) {
  return std::visit([](auto& model) -> virtio::Transport& { return model.transport(); }, device);
}

}  // namespace

PciBus::PciBus() : host_bridge_(kHostBridge) {}

void PciBus::plug(Device device) {
  if (devices_.size() == kMostDevices) fail("the PCI bus holds at most {} devices", kMostDevices);
  const PhysicalAddress bar = kPciWindow.first + devices_.size() * virtio::Transport::kBarSize;
  transport_of(device).assign(bar, pci_irq(devices_.size() + 1));
  devices_.push_back(std::move(device));
}

std::uint32_t PciBus::read(std::uint16_t port, unsigned size) {
  if (port == kAddressPort && size == kWord) return address_;
  const std::optional<unsigned> slot = selected_slot();
  if (!slot || !kDataPorts.contains(port)) return all_ones(size);
  if (*slot == 0) return host_bridge_.read(selected_offset(port), size);
  return transport_of(devices_[*slot - 1]).read_configuration(selected_offset(port), size);
}

void PciBus::write(std::uint16_t port, unsigned size, std::uint32_t value) {
  if (port == kAddressPort && size == kWord) address_ = value & kAddressWritable;
  const std::optional<unsigned> slot = selected_slot();
  if (!slot || !kDataPorts.contains(port)) return;
  if (*slot == 0) {
    host_bridge_.write(selected_offset(port), size, value);
  } else {
    transport_of(devices_[*slot - 1]).write_configuration(selected_offset(port), size, value);
  }
}

std::uint64_t PciBus::read(PhysicalAddress address, unsigned size) {
  for (Device& device : devices_) {
    virtio::Transport& transport = transport_of(device);
    const std::optional<std::uint32_t> offset = transport.function().decode(address);
    if (!offset) continue;
    std::uint64_t value = transport.read_bar(*offset, std::min(size, kWord));
    if (size > kWord) set_half(value, true, transport.read_bar(*offset + kWord, size - kWord));
    return value;
  }
  return all_ones(size);
}

void PciBus::write(PhysicalAddress address, unsigned size, std::uint64_t value) {
  for (Device& device : devices_) {
    virtio::Transport& transport = transport_of(device);
    const std::optional<std::uint32_t> offset = transport.function().decode(address);
    if (!offset) continue;
    transport.write_bar(*offset, std::min(size, kWord), value);
    if (size > kWord) transport.write_bar(*offset + kWord, size - kWord, value >> 32);
    return;
  }
}

void PciBus::signal(InterruptController& interrupts) {
  std::uint32_t levels = 0;
  unsigned slot = 1;
  for (Device& device : devices_) {
    virtio::Transport& transport = transport_of(device);
    while (const std::optional<Msi> message = transport.take_message()) interrupts.send(*message);
    if (transport.function().interrupt()) set_bit(levels, pci_irq(slot), true);
    ++slot;
  }
  for (const unsigned irq : kPciIrqs) interrupts.set_line(irq, bit(levels, irq));
}

std::optional<unsigned> PciBus::selected_slot() const {
  const unsigned slot = (address_ & kSlotBits) >> 11;
  const bool first_bus_and_function = (address_ & ~(kSlotBits | kRegisterBits)) == kAddressEnabled;
  if (!first_bus_and_function || slot > devices_.size()) return std::nullopt;
  return slot;
}

unsigned PciBus::selected_offset(std::uint16_t port) const {
  return (address_ & kRegisterBits) + port - kDataPorts.first;
}

}  // namespace twinvm::devices
