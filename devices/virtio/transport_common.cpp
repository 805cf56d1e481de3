// The common configuration structure, through which a driver sets a device up.

#include "devices/bits.h"
#include "devices/virtio/abi.h"
#include "devices/virtio/transport.h"

namespace twinvm::devices::virtio {
namespace {

std::uint32_t word_of(std::uint64_t value, std::uint32_t index) {
  return index < 2 ? field(value, index * 32, 32) : 0;
}

}  // namespace

std::uint32_t Transport::read_common(unsigned offset, unsigned size) const {
  virtio_pci_common_cfg common{
      .device_feature_select = driver_.offered_word,
      .device_feature = word_of(offered_, driver_.offered_word),
      .guest_feature_select = driver_.accepted_word,
      .guest_feature = word_of(driver_.features, driver_.accepted_word),
      .msix_config = driver_.configuration_vector,
      .num_queues = static_cast<std::uint16_t>(driver_.queues.size()),
      .device_status = driver_.status,
      .queue_select = driver_.selected_queue,
      .queue_msix_vector = kNoVector,
  };
  if (const std::uint16_t index = driver_.selected_queue; index < driver_.queues.size()) {
    const Queue::Layout& layout = driver_.queues[index].layout();
    common.queue_size = layout.size;
    common.queue_msix_vector = driver_.queue_vectors[index];
    common.queue_enable = driver_.queues[index].enabled() ? 1 : 0;
    common.queue_notify_off = index;
    store(writable_bytes_of(common), VIRTIO_PCI_COMMON_Q_DESCLO, layout.descriptors);
    store(writable_bytes_of(common), VIRTIO_PCI_COMMON_Q_AVAILLO, layout.available);
    store(writable_bytes_of(common), VIRTIO_PCI_COMMON_Q_USEDLO, layout.used);
  }
  return read_registers(bytes_of(common), offset, size);
}

void Transport::write_common(unsigned offset, std::uint32_t value) {
  switch (offset) {
    case VIRTIO_PCI_COMMON_DFSELECT: driver_.offered_word = value; break;
    case VIRTIO_PCI_COMMON_GFSELECT: driver_.accepted_word = value; break;
    case VIRTIO_PCI_COMMON_GF:
      if (driver_.accepted_word < 2 && (driver_.status & VIRTIO_CONFIG_S_FEATURES_OK) == 0) {
        set_half(driver_.features, driver_.accepted_word == 1, value);
      }
      break;
    case VIRTIO_PCI_COMMON_MSIX: driver_.configuration_vector = checked_vector(value); break;
    case VIRTIO_PCI_COMMON_STATUS: write_status(value); break;
    case VIRTIO_PCI_COMMON_Q_SELECT: driver_.selected_queue = value; break;
    default: write_queue(offset, value); break;
  }
}

void Transport::write_queue(unsigned offset, std::uint32_t value) {
  const std::uint16_t index = driver_.selected_queue;
  if (index >= driver_.queues.size()) return;
  Queue& queue = driver_.queues[index];
  Queue::Layout layout = queue.layout();
  switch (offset) {
    case VIRTIO_PCI_COMMON_Q_SIZE: layout.size = value; break;
    case VIRTIO_PCI_COMMON_Q_MSIX: driver_.queue_vectors[index] = checked_vector(value); break;
    case VIRTIO_PCI_COMMON_Q_ENABLE:
      if (value == 1) queue.enable(driver_.features);
      break;
    case VIRTIO_PCI_COMMON_Q_DESCLO: set_half(layout.descriptors.value, false, value); break;
    case VIRTIO_PCI_COMMON_Q_DESCHI: set_half(layout.descriptors.value, true, value); break;
    case VIRTIO_PCI_COMMON_Q_AVAILLO: set_half(layout.available.value, false, value); break;
    case VIRTIO_PCI_COMMON_Q_AVAILHI: set_half(layout.available.value, true, value); break;
    case VIRTIO_PCI_COMMON_Q_USEDLO: set_half(layout.used.value, false, value); break;
    case VIRTIO_PCI_COMMON_Q_USEDHI: set_half(layout.used.value, true, value); break;
    default: break;
  }
  queue.set_layout(layout);
}

void Transport::write_status(std::uint8_t value) {
  if (value == 0) {
    reset(driver_.queues.size());
    return;
  }
  const bool acceptable = (driver_.features & ~offered_) == 0 && negotiated(VIRTIO_F_VERSION_1);
  if (!acceptable) value &= ~VIRTIO_CONFIG_S_FEATURES_OK;
  // Only a reset clears a bit.
  driver_.status |= value & ~VIRTIO_CONFIG_S_NEEDS_RESET;
}

std::uint16_t Transport::checked_vector(std::uint16_t vector) const {
  return vector < msix_.size() ? vector : kNoVector;
}

void Transport::reset(std::size_t queues) {
  driver_ = {};
  driver_.queues.resize(queues);
  driver_.queue_vectors.resize(queues, kNoVector);
  msix_.withdraw_all();
  function_.set_interrupt(false);
}

}  // namespace twinvm::devices::virtio
