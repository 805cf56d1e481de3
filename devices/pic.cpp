#include "devices/pic.h"

#include <bit>
#include <utility>

#include "devices/bits.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

constexpr unsigned kChipLines = 8;
constexpr unsigned kCascadeLine = 2;
constexpr unsigned kSpuriousLine = 7;

// The timer, keyboard, cascade, clock and coprocessor lines are always edge-triggered.
constexpr std::uint8_t kPrimaryElcrMask = 0xf8;
constexpr std::uint8_t kSecondaryElcrMask = 0xde;

constexpr std::uint8_t kIcw1 = 0x10;
constexpr std::uint8_t kIcw1Single = 0x02;
constexpr std::uint8_t kIcw1NeedsIcw4 = 0x01;
constexpr std::uint8_t kIcw2VectorMask = 0xf8;
constexpr std::uint8_t kIcw4AutoEoi = 0x02;
constexpr std::uint8_t kIcw4FullyNested = 0x10;

constexpr std::uint8_t kOcw2Eoi = 0x20;
constexpr std::uint8_t kOcw2Specific = 0x40;
constexpr std::uint8_t kOcw2Rotate = 0x80;

constexpr std::uint8_t kOcw3 = 0x08;
constexpr std::uint8_t kOcw3InService = 0x01;
constexpr std::uint8_t kOcw3ChooseRegister = 0x02;
constexpr std::uint8_t kOcw3Poll = 0x04;
constexpr std::uint8_t kOcw3SpecialMask = 0x20;
constexpr std::uint8_t kOcw3ChooseMaskMode = 0x40;
constexpr std::uint8_t kPollFound = 0x80;

}  // namespace

bool Pic::claims(std::uint16_t port) {
  return kPrimaryPicPorts.contains(port) || kSecondaryPicPorts.contains(port) ||
         kElcrPorts.contains(port);
}

std::uint8_t Pic::read(std::uint16_t port) {
  if (kElcrPorts.contains(port)) return chip_at(port).level_triggered();
  const std::uint8_t value = chip_at(port).read(bit(port, 0));
  update_cascade();
  return value;
}

void Pic::write(std::uint16_t port, std::uint8_t value) {
  Chip& chip = chip_at(port);
  if (kElcrPorts.contains(port)) {
    chip.set_level_triggered(value & (&chip == &primary_ ? kPrimaryElcrMask : kSecondaryElcrMask));
  } else if (bit(port, 0)) {
    chip.write_data(value);
  } else {
    chip.write_command(value);
  }
  update_cascade();
}

void Pic::set_line(unsigned irq, bool level) {
  if (irq >= kLines || irq == kCascadeLine) return;
  (irq < kChipLines ? primary_ : secondary_).set_line(irq % kChipLines, level);
  update_cascade();
}

std::uint8_t Pic::acknowledge() {
  const bool cascaded = primary_.next() == kCascadeLine;
  std::uint8_t vector = primary_.acknowledge();
  if (cascaded) vector = secondary_.acknowledge();
  update_cascade();
  return vector;
}

Pic::Chip& Pic::chip_at(std::uint16_t port) {
  return kPrimaryPicPorts.contains(port) || port == kElcrPorts.first ? primary_ : secondary_;
}

std::uint8_t Pic::Chip::read(bool data_port) {
  if (std::exchange(poll_, false)) return next() ? kPollFound | acknowledge() % kChipLines : 0;
  if (data_port) return mask_;
  return read_in_service_ ? in_service_ : requests();
}

void Pic::Chip::write_command(std::uint8_t value) {
  if ((value & kIcw1) != 0) {
    initialise(value);
  } else if ((value & kOcw3) != 0) {
    poll_ = (value & kOcw3Poll) != 0;
    if ((value & kOcw3ChooseRegister) != 0) read_in_service_ = (value & kOcw3InService) != 0;
    if ((value & kOcw3ChooseMaskMode) != 0) special_mask_ = (value & kOcw3SpecialMask) != 0;
  } else {
    end_or_rotate(value);
  }
}

void Pic::Chip::write_data(std::uint8_t value) {
  if (words_due_ == 0) {
    mask_ = value;
    return;
  }
  const unsigned word = std::countr_zero(words_due_);
  set_bit(words_due_, word, false);
  // Word 3 describes the wiring, which is fixed.
  if (word == 2) first_vector_ = value & kIcw2VectorMask;
  if (word == 4) {
    auto_eoi_ = (value & kIcw4AutoEoi) != 0;
    fully_nested_ = (value & kIcw4FullyNested) != 0;
  }
}

void Pic::Chip::initialise(std::uint8_t value) {
  Chip fresh;
  fresh.levels_ = levels_;
  fresh.level_triggered_ = level_triggered_;
  fresh.mask_ = 0;
  set_bit(fresh.words_due_, 2, true);
  set_bit(fresh.words_due_, 3, (value & kIcw1Single) == 0);
  set_bit(fresh.words_due_, 4, (value & kIcw1NeedsIcw4) != 0);
  *this = fresh;
}

void Pic::Chip::end_or_rotate(std::uint8_t value) {
  const bool rotate = (value & kOcw2Rotate) != 0;
  if ((value & (kOcw2Eoi | kOcw2Specific)) == 0) {
    rotate_on_auto_eoi_ = rotate;
    return;
  }
  const std::optional<unsigned> line =
      (value & kOcw2Specific) != 0 ? value % kChipLines : first_of(blocking());
  if (!line) return;
  if ((value & kOcw2Eoi) != 0) set_bit(in_service_, *line, false);
  if (rotate) most_urgent_ = (*line + 1) % kChipLines;
}

void Pic::Chip::set_line(unsigned line, bool level) {
  if (level && !bit(levels_, line) && !bit(level_triggered_, line)) set_bit(edges_, line, true);
  set_bit(levels_, line, level);
}

std::optional<unsigned> Pic::Chip::next() const {
  const std::uint8_t wanted = requests() & ~mask_;
  std::uint8_t blockers = blocking();
  if (fully_nested_ && cascade_) set_bit(blockers, kCascadeLine, false);
  const std::optional<unsigned> line = first_of(wanted | blockers);
  return line && !bit(blockers, *line) ? line : std::nullopt;
}

std::uint8_t Pic::Chip::acknowledge() {
  const std::optional<unsigned> line = next();
  if (!line) return first_vector_ + kSpuriousLine;
  set_bit(edges_, *line, false);
  if (!auto_eoi_) {
    set_bit(in_service_, *line, true);
  } else if (rotate_on_auto_eoi_) {
    most_urgent_ = (*line + 1) % kChipLines;
  }
  return first_vector_ + *line;
}

std::uint8_t Pic::Chip::requests() const {
  return (edges_ & ~level_triggered_) | (levels_ & level_triggered_) |
         (cascade_ ? 1 << kCascadeLine : 0);
}

std::uint8_t Pic::Chip::blocking() const {
  return special_mask_ ? in_service_ & ~mask_ : in_service_;
}

std::optional<unsigned> Pic::Chip::first_of(std::uint8_t lines) const {
  if (lines == 0) return std::nullopt;
  return (std::countr_zero(std::rotr(lines, most_urgent_)) + most_urgent_) % kChipLines;
}

}  // namespace twinvm::devices
