#pragma once

// A guest's side of virtio. It finds everything as the specification says, and shares no offset
// with the device.

#include <map>

#include "devices/pci_bus.h"
#include "devices/virtio/abi.h"
#include "fakes.h"

namespace twinvm::devices::test {

using virtio::feature;

struct Buffer {
  std::uint64_t address;
  std::uint32_t size;
  bool writable = false;
};

/// A split virtqueue in 4 KiB of RAM.
struct Ring {
  static constexpr std::uint16_t kSize = 16;

  explicit Ring(std::uint64_t base = 0)
      : descriptors(base), available(base + 0x400), used(base + 0x800) {}

  virtio::Queue::Layout layout() const {
    return {kSize, PhysicalAddress{descriptors}, PhysicalAddress{available}, PhysicalAddress{used}};
  }
  std::uint64_t used_event() const { return available + 4 + 2 * kSize; }
  std::uint64_t available_event() const { return used + 4 + 8 * kSize; }

  /// Returns the chain's head.
  std::uint16_t add(FakeRam& ram, const std::vector<Buffer>& buffers);
  void publish(FakeRam& ram, std::uint16_t head);
  std::uint16_t finished(const FakeRam& ram) const;
  vring_used_elem last_used(const FakeRam& ram) const;

  std::uint64_t descriptors;
  std::uint64_t available;
  std::uint64_t used;
  std::uint16_t next_descriptor = 0;
  std::uint16_t published = 0;
};

/// A PC with one virtio device, in slot 1. Queue N is at N * 4 KiB.
struct Driver {
  static constexpr std::uint64_t kModern = feature(VIRTIO_F_VERSION_1);
  /// Above the queues.
  static constexpr std::uint64_t kFreeRam = 0x4000;

  explicit Driver(PciBus::Device device, std::size_t ram_size = 256 * kKiB);

  template <class Model>
  Model& model() {
    return std::get<Model>(bus.devices()[0]);
  }

  std::uint32_t configuration(unsigned offset, unsigned size);
  void configure(unsigned offset, unsigned size, std::uint32_t value);

  PhysicalAddress region(std::uint8_t type);
  std::uint64_t common(unsigned offset, unsigned size);
  void set_common(unsigned offset, unsigned size, std::uint64_t value);
  std::uint8_t status() { return common(VIRTIO_PCI_COMMON_STATUS, 1); }
  bool needs_reset() { return (status() & VIRTIO_CONFIG_S_NEEDS_RESET) != 0; }
  std::uint64_t offered();

  /// Resets the device and sets up all its queues. Returns whether it took the features.
  bool start(std::uint64_t features = kModern);
  /// Gives MSI-X entry N, which is for queue N - 1 or for the configuration, the vector 0x40 + N.
  PhysicalAddress use_msix();
  void submit(unsigned queue, const std::vector<Buffer>& buffers);
  void notify(unsigned queue);

  FakeRam ram;
  PciBus bus;
  std::vector<Ring> rings;
  std::map<std::uint8_t, unsigned> capabilities;  ///< Virtio's, by type.
  unsigned msix = 0;
};

}  // namespace twinvm::devices::test
