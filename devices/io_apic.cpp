#include "devices/io_apic.h"

#include <bit>

#include "devices/apic_registers.h"
#include "devices/bits.h"

namespace twinvm::devices {
namespace {

constexpr unsigned kSelectOffset = 0x00;
constexpr unsigned kWindowOffset = 0x10;
constexpr unsigned kEoiOffset = 0x40;

constexpr std::uint8_t kIdRegister = 0;
constexpr std::uint8_t kVersionRegister = 1;
constexpr std::uint8_t kArbitrationRegister = 2;
constexpr unsigned kFirstEntryRegister = 0x10;

/// The first version with the EOI register.
constexpr std::uint32_t kIoApicVersion = 0x20;
constexpr std::uint64_t kEntryWritable = 0xff00'0000'0001'afff;
/// Set from the delivery of a level-triggered interrupt until its end.
constexpr std::uint64_t kRemoteIrr = 1 << 14;

bool level_triggered(std::uint64_t entry) {
  return (entry & apic::kLevelTriggered) != 0 &&
         (entry & apic::kDeliveryMask) <= apic::kLowestPriority;
}

}  // namespace

IoApic::IoApic() { entries_.fill(apic::kMasked); }

std::uint32_t IoApic::read(unsigned offset) const {
  if (offset == kSelectOffset) return selected_;
  return offset == kWindowOffset ? read_selected() : 0;
}

void IoApic::write(unsigned offset, std::uint32_t value) {
  if (offset == kSelectOffset) selected_ = value;
  if (offset == kWindowOffset) write_selected(value);
  if (offset == kEoiOffset) end_interrupt(value);
}

void IoApic::set_line(unsigned pin, bool level) {
  if (pin >= kPins) return;
  if (level && !bit(levels_, pin)) set_bit(edges_, pin, true);
  set_bit(levels_, pin, level);
}

void IoApic::end_interrupt(std::uint8_t vector) {
  for (std::uint64_t& entry : entries_) {
    if (field(entry, 0, 8) == vector) entry &= ~kRemoteIrr;
  }
}

bool IoApic::passes_pic() const {
  return (entries_[0] & (apic::kMasked | apic::kDeliveryMask)) == apic::kExternal;
}

std::optional<InterruptMessage> IoApic::take_message() {
  for (std::uint32_t pins = levels_ | edges_; pins != 0; pins &= pins - 1) {
    const unsigned pin = std::countr_zero(pins);
    std::uint64_t& entry = entries_[pin];
    const bool level = level_triggered(entry);
    const bool requested = bit(level ? levels_ : edges_, pin);
    set_bit(edges_, pin, false);
    if (!requested || (entry & (apic::kMasked | kRemoteIrr)) != 0) continue;
    if ((entry & apic::kDeliveryMask) == apic::kStartup) continue;
    if (level) entry |= kRemoteIrr;
    return InterruptMessage::from_register(entry);
  }
  return std::nullopt;
}

std::uint32_t IoApic::read_selected() const {
  if (selected_ == kIdRegister || selected_ == kArbitrationRegister) return id_ << 24;
  if (selected_ == kVersionRegister) return (kPins - 1) << 16 | kIoApicVersion;
  const unsigned pin = (selected_ - kFirstEntryRegister) / 2;
  return pin < kPins ? field(entries_[pin], selected_ % 2 * 32, 32) : 0;
}

void IoApic::write_selected(std::uint32_t value) {
  if (selected_ == kIdRegister) id_ = field(value, 24, 4);
  const unsigned pin = (selected_ - kFirstEntryRegister) / 2;
  if (pin >= kPins) return;
  std::uint64_t& entry = entries_[pin];
  std::uint64_t written = entry;
  set_half(written, bit(selected_, 0), value);
  set_masked(entry, kEntryWritable, written);
  if (!level_triggered(entry)) entry &= ~kRemoteIrr;
}

}  // namespace twinvm::devices
