#include "devices/msix.h"

#include <linux/pci_regs.h>

#include "devices/bits.h"

namespace twinvm::devices {
namespace {

enum Word { kAddressLow, kAddressHigh, kData, kVectorControl };

Word word_at(unsigned offset) {
  return static_cast<Word>(offset % PCI_MSIX_ENTRY_SIZE / sizeof(std::uint32_t));
}

}  // namespace

MsixTable::MsixTable(unsigned vectors)
    : entries_(vectors, {0, 0, 0, PCI_MSIX_ENTRY_CTRL_MASKBIT}) {}

std::uint32_t MsixTable::read(unsigned offset) const {
  const unsigned vector = offset / PCI_MSIX_ENTRY_SIZE;
  return vector < size() ? entries_[vector][word_at(offset)] : 0;
}

void MsixTable::write(unsigned offset, std::uint32_t value) {
  const unsigned vector = offset / PCI_MSIX_ENTRY_SIZE;
  if (vector >= size()) return;
  if (word_at(offset) == kVectorControl) value &= PCI_MSIX_ENTRY_CTRL_MASKBIT;
  entries_[vector][word_at(offset)] = value;
}

void MsixTable::raise(unsigned vector) {
  if (vector < size()) set_bit(pending_, vector, true);
}

std::optional<Msi> MsixTable::take_message() {
  for (unsigned vector = 0; vector < size(); ++vector) {
    const auto& entry = entries_[vector];
    if (!bit(pending_, vector) || entry[kVectorControl] != 0) continue;
    set_bit(pending_, vector, false);
    return Msi{std::uint64_t{entry[kAddressHigh]} << 32 | entry[kAddressLow], entry[kData]};
  }
  return std::nullopt;
}

}  // namespace twinvm::devices
