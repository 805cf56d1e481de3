// How a virtio device looks on the bus: its capabilities, its BAR and its interrupts.

#include "devices/virtio/transport.h"

#include "devices/bits.h"
#include "devices/virtio/abi.h"

namespace twinvm::devices::virtio {
namespace {

constexpr std::uint16_t kVendor = 0x1af4;
constexpr std::uint16_t kFirstModernDevice = 0x1040;
constexpr std::uint16_t kModernSubsystem = 0x40;
constexpr std::uint8_t kQueueCause = 1;
constexpr unsigned kWord = sizeof(std::uint32_t);

// The BAR is a row of regions. MSI-X has a page to itself, as PCI asks.
constexpr std::uint32_t kRegionSize = 0x400;
constexpr std::uint32_t kCommon = 0x0000;
constexpr std::uint32_t kCauses = 0x0400;
constexpr std::uint32_t kConfiguration = 0x0800;
constexpr std::uint32_t kNotifications = 0x0c00;
constexpr std::uint32_t kMsixTable = 0x1000;
constexpr std::uint32_t kMsixPending = 0x1400;

struct MsixCapability {
  std::uint8_t id = 0;
  std::uint8_t next = 0;
  std::uint16_t flags = 0;
  std::uint32_t table = 0;
  std::uint32_t pending = 0;
};

virtio_pci_cap capability(std::uint8_t type, std::uint32_t offset, std::size_t length,
                          std::uint8_t own_size = sizeof(virtio_pci_cap)) {
  return {.cap_vndr = PCI_CAP_ID_VNDR,
          .cap_len = own_size,
          .cfg_type = type,
          .offset = offset,
          .length = static_cast<std::uint32_t>(length)};
}

}  // namespace

Transport::Transport(const Description& description)
    : function_({.vendor = kVendor,
                 .device = static_cast<std::uint16_t>(kFirstModernDevice + description.type),
                 .class_code = description.class_code,
                 .revision = 1,
                 .subsystem = kModernSubsystem}),
      msix_(description.queues + 1),
      configuration_(description.configuration),
      offered_(description.features | feature(VIRTIO_F_VERSION_1) |
               feature(VIRTIO_RING_F_INDIRECT_DESC) | feature(VIRTIO_RING_F_EVENT_IDX)) {
  reset(description.queues);
  function_.add_bar(kBarSize);
  add_capabilities();
}

void Transport::add_capabilities() {
  msix_capability_ = function_.add_capability(
      bytes_of(MsixCapability{.id = PCI_CAP_ID_MSIX,
                              .flags = static_cast<std::uint16_t>(msix_.size() - 1),
                              .table = kMsixTable,
                              .pending = kMsixPending}),
      bytes_of(MsixCapability{.flags = PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL}));
  function_.add_capability(
      bytes_of(capability(VIRTIO_PCI_CAP_COMMON_CFG, kCommon, sizeof(virtio_pci_common_cfg))));
  function_.add_capability(bytes_of(capability(VIRTIO_PCI_CAP_ISR_CFG, kCauses, 1)));
  function_.add_capability(bytes_of(virtio_pci_notify_cap{
      .cap = capability(VIRTIO_PCI_CAP_NOTIFY_CFG, kNotifications, driver_.queues.size() * kWord,
                        sizeof(virtio_pci_notify_cap)),
      .notify_off_multiplier = kWord}));
  if (!configuration_.empty()) {
    function_.add_capability(
        bytes_of(capability(VIRTIO_PCI_CAP_DEVICE_CFG, kConfiguration, configuration_.size())));
  }
  window_capability_ = function_.add_capability(
      bytes_of(virtio_pci_cfg_cap{
          .cap = capability(VIRTIO_PCI_CAP_PCI_CFG, 0, 0, sizeof(virtio_pci_cfg_cap))}),
      bytes_of(virtio_pci_cap{.bar = 0xff, .offset = ~0U, .length = ~0U}));
}

std::uint32_t Transport::read_configuration(unsigned offset, unsigned size) {
  if (const auto window = window_at(offset)) {
    return read_bar(window->offset, window->size) & all_ones(size);
  }
  return function_.read(offset, size);
}

void Transport::write_configuration(unsigned offset, unsigned size, std::uint32_t value) {
  if (const auto window = window_at(offset)) write_bar(window->offset, window->size, value);
  function_.write(offset, size, value);
  set_causes(driver_.causes);  // MSI-X may have taken over from the line.
}

std::uint32_t Transport::read_bar(std::uint32_t offset, unsigned size) {
  const unsigned within = offset % kRegionSize;
  switch (offset - within) {
    case kCommon: return read_common(within, size);
    case kCauses: {
      if (within != 0) return 0;
      const std::uint8_t causes = driver_.causes;
      set_causes(0);
      return causes;
    }
    case kConfiguration: return read_registers(configuration_, within, size);
    case kMsixTable: return size == kWord ? msix_.read(within) : 0;
    case kMsixPending: return read_registers(bytes_of(msix_.pending()), within, size);
    default: return 0;
  }
}

void Transport::write_bar(std::uint32_t offset, unsigned size, std::uint32_t value) {
  const unsigned within = offset % kRegionSize;
  switch (offset - within) {
    case kCommon: write_common(within, value & all_ones(size)); break;
    case kNotifications:
      if (within / kWord < driver_.queues.size()) driver_.queues[within / kWord].notify();
      break;
    case kMsixTable:
      if (size == kWord) msix_.write(within, value);
      break;
    default: break;
  }
}

std::optional<Msi> Transport::take_message() {
  if (msix_flags() != PCI_MSIX_FLAGS_ENABLE || !function_.bus_master()) return std::nullopt;
  return msix_.take_message();
}

bool Transport::has_work(unsigned queue) const {
  constexpr std::uint8_t kReady = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
  constexpr std::uint8_t kStopped = VIRTIO_CONFIG_S_NEEDS_RESET | VIRTIO_CONFIG_S_FAILED;
  return (driver_.status & (kReady | kStopped)) == kReady && function_.bus_master() &&
         driver_.queues[queue].has_work();
}

std::optional<Transport::Window> Transport::window_at(unsigned offset) const {
  if (offset != window_capability_ + offsetof(virtio_pci_cfg_cap, pci_cfg_data)) return {};
  const Window window{function_.read(window_capability_ + VIRTIO_PCI_CAP_OFFSET, kWord),
                      function_.read(window_capability_ + VIRTIO_PCI_CAP_LENGTH, kWord)};
  const bool our_bar = function_.read(window_capability_ + VIRTIO_PCI_CAP_BAR, 1) == 0;
  if (!our_bar || window.size == 0 || window.size > kWord) return {};
  return window;
}

std::uint16_t Transport::msix_flags() const {
  return function_.read(msix_capability_ + PCI_MSIX_FLAGS, 2) & ~PCI_MSIX_FLAGS_QSIZE;
}

bool Transport::msix_enabled() const { return (msix_flags() & PCI_MSIX_FLAGS_ENABLE) != 0; }

void Transport::announce(unsigned index, const GuestRam& ram) {
  Queue& queue = driver_.queues[index];
  if (queue.take_interrupt(ram)) {
    if (msix_enabled()) {
      msix_.raise(driver_.queue_vectors[index]);
    } else {
      set_causes(driver_.causes | kQueueCause);
    }
  }
  if (queue.broken()) {
    driver_.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
    set_causes(driver_.causes | VIRTIO_PCI_ISR_CONFIG);
    if (msix_enabled()) msix_.raise(driver_.configuration_vector);
  }
}

void Transport::set_causes(std::uint8_t causes) {
  driver_.causes = causes;
  function_.set_interrupt(causes != 0 && !msix_enabled());
}

}  // namespace twinvm::devices::virtio
