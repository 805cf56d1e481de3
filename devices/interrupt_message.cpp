#include "devices/interrupt_message.h"

#include "devices/bits.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

constexpr MemoryRange kMsiRange{kLocalApicRange.first, 1 * kMiB};

}  // namespace

InterruptMessage InterruptMessage::from_register(std::uint64_t value) {
  return {.vector = static_cast<std::uint8_t>(value),
          .delivery = static_cast<Delivery>(field(value, 8, 3)),
          .destination = static_cast<std::uint8_t>(field(value, 56, 8)),
          .logical = bit(value, 11),
          .level_triggered = bit(value, 15),
          .shorthand = static_cast<Shorthand>(field(value, 18, 2))};
}

std::optional<InterruptMessage> InterruptMessage::from_msi(Msi msi) {
  const auto delivery = static_cast<Delivery>(field(msi.data, 8, 3));
  if (!kMsiRange.contains(PhysicalAddress{msi.address}) || delivery == Delivery::startup) {
    return std::nullopt;
  }
  return InterruptMessage{.vector = static_cast<std::uint8_t>(msi.data),
                          .delivery = delivery,
                          .destination = static_cast<std::uint8_t>(field(msi.address, 12, 8)),
                          .logical = bit(msi.address, 2)};
}

}  // namespace twinvm::devices
