#include "driver.h"

namespace twinvm::devices::test {
namespace {

constexpr std::uint32_t kSlotOne = 0x8000'0800;

}  // namespace

std::uint16_t Ring::add(FakeRam& ram, const std::vector<Buffer>& buffers) {
  const std::uint16_t head = next_descriptor;
  for (const Buffer& buffer : buffers) {
    const std::uint16_t index = std::exchange(next_descriptor, (next_descriptor + 1) % kSize);
    vring_desc descriptor{buffer.address, buffer.size, 0, next_descriptor};
    if (buffer.writable) descriptor.flags |= VRING_DESC_F_WRITE;
    if (&buffer != &buffers.back()) descriptor.flags |= VRING_DESC_F_NEXT;
    store(ram.bytes, descriptors + index * sizeof descriptor, descriptor);
  }
  publish(ram, head);
  return head;
}

void Ring::publish(FakeRam& ram, std::uint16_t head) {
  store(ram.bytes, available + 4 + published % kSize * 2, head);
  store(ram.bytes, available + 2, ++published);
}

std::uint16_t Ring::finished(const FakeRam& ram) const {
  return load<std::uint16_t>(ram.bytes, used + 2);
}

vring_used_elem Ring::last_used(const FakeRam& ram) const {
  return load<vring_used_elem>(ram.bytes, used + 4 + (finished(ram) + kSize - 1) % kSize * 8);
}

Driver::Driver(PciBus::Device device, std::size_t ram_size) : ram(ram_size) {
  bus.plug(std::move(device));
  for (unsigned at = configuration(PCI_CAPABILITY_LIST, 1); at != 0;
       at = configuration(at + PCI_CAP_LIST_NEXT, 1)) {
    const unsigned id = configuration(at, 1);
    if (id == PCI_CAP_ID_MSIX) msix = at;
    if (id == PCI_CAP_ID_VNDR) capabilities[configuration(at + VIRTIO_PCI_CAP_CFG_TYPE, 1)] = at;
  }
}

std::uint32_t Driver::configuration(unsigned offset, unsigned size) {
  bus.write(0xcf8, 4, kSlotOne | (offset & ~3U));
  return bus.read(0xcfc + offset % 4, size);
}

void Driver::configure(unsigned offset, unsigned size, std::uint32_t value) {
  bus.write(0xcf8, 4, kSlotOne | (offset & ~3U));
  bus.write(0xcfc + offset % 4, size, value);
}

PhysicalAddress Driver::region(std::uint8_t type) {
  const PhysicalAddress bar{configuration(PCI_BASE_ADDRESS_0, 4)};
  return bar + configuration(capabilities.at(type) + VIRTIO_PCI_CAP_OFFSET, 4);
}

std::uint64_t Driver::common(unsigned offset, unsigned size) {
  return bus.read(region(VIRTIO_PCI_CAP_COMMON_CFG) + offset, size);
}

void Driver::set_common(unsigned offset, unsigned size, std::uint64_t value) {
  bus.write(region(VIRTIO_PCI_CAP_COMMON_CFG) + offset, size, value);
}

std::uint64_t Driver::offered() {
  std::uint64_t features = 0;
  for (const unsigned word : {0, 1}) {
    set_common(VIRTIO_PCI_COMMON_DFSELECT, 4, word);
    features |= common(VIRTIO_PCI_COMMON_DF, 4) << 32 * word;
  }
  return features;
}

bool Driver::start(std::uint64_t features) {
  const auto add_status = [&](int bits) {
    set_common(VIRTIO_PCI_COMMON_STATUS, 1, status() | bits);
  };
  configure(PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  set_common(VIRTIO_PCI_COMMON_STATUS, 1, 0);
  add_status(VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER);
  for (const unsigned word : {0, 1}) {
    set_common(VIRTIO_PCI_COMMON_GFSELECT, 4, word);
    set_common(VIRTIO_PCI_COMMON_GF, 4, features >> 32 * word);
  }
  add_status(VIRTIO_CONFIG_S_FEATURES_OK);
  if ((status() & VIRTIO_CONFIG_S_FEATURES_OK) == 0) return false;

  ram.put(0, Bytes(kFreeRam));
  rings.clear();
  for (unsigned queue = 0; queue < common(VIRTIO_PCI_COMMON_NUMQ, 2); ++queue) {
    const Ring& ring = rings.emplace_back(queue * kPageSize);
    set_common(VIRTIO_PCI_COMMON_Q_SELECT, 2, queue);
    set_common(VIRTIO_PCI_COMMON_Q_SIZE, 2, Ring::kSize);
    set_common(VIRTIO_PCI_COMMON_Q_DESCLO, 8, ring.descriptors);
    set_common(VIRTIO_PCI_COMMON_Q_AVAILLO, 8, ring.available);
    set_common(VIRTIO_PCI_COMMON_Q_USEDLO, 8, ring.used);
    set_common(VIRTIO_PCI_COMMON_Q_ENABLE, 2, 1);
  }
  add_status(VIRTIO_CONFIG_S_DRIVER_OK);
  return true;
}

PhysicalAddress Driver::use_msix() {
  const PhysicalAddress bar{configuration(PCI_BASE_ADDRESS_0, 4)};
  const PhysicalAddress table = bar + configuration(msix + PCI_MSIX_TABLE, 4);
  configure(msix + PCI_MSIX_FLAGS, 2, PCI_MSIX_FLAGS_ENABLE);
  for (unsigned entry = 0; entry <= rings.size(); ++entry) {
    bus.write(table + entry * PCI_MSIX_ENTRY_SIZE, 8, 0xfee0'0000);
    bus.write(table + entry * PCI_MSIX_ENTRY_SIZE + PCI_MSIX_ENTRY_DATA, 8, 0x40 + entry);
  }
  set_common(VIRTIO_PCI_COMMON_MSIX, 2, 0);
  for (unsigned queue = 0; queue < rings.size(); ++queue) {
    set_common(VIRTIO_PCI_COMMON_Q_SELECT, 2, queue);
    set_common(VIRTIO_PCI_COMMON_Q_MSIX, 2, queue + 1);
  }
  return table;
}

void Driver::submit(unsigned queue, const std::vector<Buffer>& buffers) {
  rings.at(queue).add(ram, buffers);
  notify(queue);
}

void Driver::notify(unsigned queue) {
  const unsigned multiplier =
      configuration(capabilities.at(VIRTIO_PCI_CAP_NOTIFY_CFG) + VIRTIO_PCI_NOTIFY_CAP_MULT, 4);
  set_common(VIRTIO_PCI_COMMON_Q_SELECT, 2, queue);
  const std::uint64_t offset = common(VIRTIO_PCI_COMMON_Q_NOFF, 2) * multiplier;
  bus.write(region(VIRTIO_PCI_CAP_NOTIFY_CFG) + offset, 2, queue);
}

}  // namespace twinvm::devices::test
