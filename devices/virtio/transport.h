#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "devices/msix.h"
#include "devices/pci_function.h"
#include "devices/virtio/queue.h"

namespace twinvm::devices::virtio {

/// What sets one kind of device apart.
struct Description {
  std::uint16_t type = 0;
  std::uint32_t class_code = 0;
  std::uint64_t features = 0;  ///< Besides those of the transport and the queues.
  unsigned queues = 0;
  Bytes configuration;  ///< The guest cannot change it.
};

/// Virtio 1.x over PCI, without the legacy interface.
class Transport {
 public:
  static constexpr std::uint32_t kBarSize = 8 * kKiB;

  explicit Transport(const Description& description);

  // The bus's side.

  void assign(PhysicalAddress bar, unsigned irq) { function_.assign(bar, irq); }
  const PciFunction& function() const { return function_; }
  std::uint32_t read_configuration(unsigned offset, unsigned size);
  void write_configuration(unsigned offset, unsigned size, std::uint32_t value);
  /// Sizes are at most 4.
  std::uint32_t read_bar(std::uint32_t offset, unsigned size);
  void write_bar(std::uint32_t offset, unsigned size, std::uint32_t value);
  std::optional<Msi> take_message();

  // The device's side.

  bool negotiated(unsigned feature) const { return (driver_.features >> feature & 1) != 0; }
  bool has_work(unsigned queue) const;

  /// Calls `step(Queue&, Chain&)` with the front request until there is none or a call's share of
  /// work is done, then interrupts the guest. A step returns how many bytes it moved, or nothing
  /// to stop early.
  void serve(unsigned index, GuestRam& ram, auto step) {
    if (!has_work(index)) return;
    Queue& queue = driver_.queues[index];
    std::size_t moved = 0;
    for (unsigned steps = 0; steps < kStepsPerCall && moved < kBytesPerCall; ++steps) {
      Chain* chain = queue.front(ram);
      if (chain == nullptr) break;
      const std::optional<std::size_t> bytes = step(queue, *chain);
      if (!bytes) break;
      moved += *bytes;
    }
    announce(index, ram);
  }

  // See Queue.
  void write_astray(GuestRam& ram, PhysicalAddress address, ByteView data) {
    driver_.queues.front().write_astray(ram, address, data);
  }
  DmaFaults take_faults() {
    DmaFaults faults;
    for (Queue& queue : driver_.queues) faults.add(queue.take_faults());
    return faults;
  }

  void serialize(auto& archive) {
    archive(function_, msix_, configuration_, offered_, msix_capability_, window_capability_,
            driver_);
  }

 private:
  static constexpr unsigned kStepsPerCall = Queue::kLargestSize;
  static constexpr std::size_t kBytesPerCall = 2 * kMiB;
  static constexpr std::uint16_t kNoVector = 0xffff;

  /// What a reset clears.
  struct DriverState {
    std::vector<Queue> queues;
    std::vector<std::uint16_t> queue_vectors;
    std::uint64_t features = 0;
    std::uint32_t offered_word = 0;
    std::uint32_t accepted_word = 0;
    std::uint16_t configuration_vector = kNoVector;
    std::uint16_t selected_queue = 0;
    std::uint8_t status = 0;
    std::uint8_t causes = 0;  ///< The ISR.

    void serialize(auto& archive) {
      archive(queues, queue_vectors, features, offered_word, accepted_word, configuration_vector,
              selected_queue, status, causes);
    }
  };

  /// The bytes of the BAR that the guest has chosen to reach through configuration space.
  struct Window {
    std::uint32_t offset;
    unsigned size;
  };

  void add_capabilities();
  std::optional<Window> window_at(unsigned offset) const;
  std::uint16_t msix_flags() const;
  bool msix_enabled() const;

  std::uint32_t read_common(unsigned offset, unsigned size) const;
  void write_common(unsigned offset, std::uint32_t value);
  void write_queue(unsigned offset, std::uint32_t value);
  void write_status(std::uint8_t value);
  std::uint16_t checked_vector(std::uint16_t vector) const;
  void reset(std::size_t queues);

  void announce(unsigned index, const GuestRam& ram);
  void set_causes(std::uint8_t causes);

  PciFunction function_;
  MsixTable msix_;
  Bytes configuration_;
  std::uint64_t offered_;
  unsigned msix_capability_ = 0;
  unsigned window_capability_ = 0;
  DriverState driver_;
};

}  // namespace twinvm::devices::virtio
