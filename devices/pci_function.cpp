#include "devices/pci_function.h"

#include <linux/pci_regs.h>

#include "devices/bits.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

constexpr std::uint8_t kPinA = 1;

}  // namespace

PciFunction::PciFunction(const PciIdentity& identity)
    : last_link_(PCI_CAPABILITY_LIST), free_(PCI_STD_HEADER_SIZEOF) {
  store(bytes_, PCI_VENDOR_ID, identity.vendor);
  store(bytes_, PCI_DEVICE_ID, identity.device);
  store<std::uint32_t>(bytes_, PCI_CLASS_REVISION, identity.class_code << 8 | identity.revision);
  store(bytes_, PCI_SUBSYSTEM_VENDOR_ID, identity.vendor);
  store(bytes_, PCI_SUBSYSTEM_ID, identity.subsystem);
  store<std::uint16_t>(writable_, PCI_COMMAND,
                       PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
  for (const unsigned offset : {PCI_CACHE_LINE_SIZE, PCI_LATENCY_TIMER, PCI_INTERRUPT_LINE}) {
    writable_[offset] = all_ones(1);
  }
}

void PciFunction::add_bar(std::uint32_t size) { store(writable_, PCI_BASE_ADDRESS_0, ~(size - 1)); }

unsigned PciFunction::add_capability(ByteView capability, ByteView writable) {
  const unsigned offset = free_;
  for (std::size_t i = 0; i < capability.size(); ++i) bytes_.at(offset + i) = capability[i];
  for (std::size_t i = 0; i < writable.size(); ++i) writable_.at(offset + i) = writable[i];
  bytes_[PCI_STATUS] |= PCI_STATUS_CAP_LIST;
  bytes_[last_link_] = offset;
  last_link_ = offset + PCI_CAP_LIST_NEXT;
  free_ += round_up(capability.size(), sizeof(std::uint32_t));
  return offset;
}

void PciFunction::assign(PhysicalAddress bar, unsigned irq) {
  write(PCI_BASE_ADDRESS_0, sizeof(std::uint32_t), bar.value);
  bytes_[PCI_COMMAND] |= PCI_COMMAND_MEMORY;
  bytes_[PCI_INTERRUPT_LINE] = irq;
  bytes_[PCI_INTERRUPT_PIN] = kPinA;
}

std::uint32_t PciFunction::read(unsigned offset, unsigned size) const {
  return read_registers(bytes_, offset, size);
}

void PciFunction::write(unsigned offset, unsigned size, std::uint32_t value) {
  for (unsigned i = 0; i < size && fits(offset, i + 1, kSize); ++i, value >>= 8) {
    set_masked(bytes_[offset + i], writable_[offset + i], value);
  }
}

std::optional<std::uint32_t> PciFunction::decode(PhysicalAddress address) const {
  const std::uint32_t size = ~load<std::uint32_t>(writable_, PCI_BASE_ADDRESS_0) + 1;
  const MemoryRange bar{PhysicalAddress{load<std::uint32_t>(bytes_, PCI_BASE_ADDRESS_0)}, size};
  if ((bytes_[PCI_COMMAND] & PCI_COMMAND_MEMORY) == 0 || !bar.contains(address)) return {};
  return address - bar.first;
}

bool PciFunction::bus_master() const { return (bytes_[PCI_COMMAND] & PCI_COMMAND_MASTER) != 0; }

void PciFunction::set_interrupt(bool level) {
  set_masked(bytes_[PCI_STATUS], PCI_STATUS_INTERRUPT, level ? PCI_STATUS_INTERRUPT : 0);
}

bool PciFunction::interrupt() const {
  return (bytes_[PCI_STATUS] & PCI_STATUS_INTERRUPT) != 0 &&
         (load<std::uint16_t>(bytes_, PCI_COMMAND) & PCI_COMMAND_INTX_DISABLE) == 0;
}

}  // namespace twinvm::devices
