#pragma once

#include <cstdint>
#include <optional>

namespace twinvm::devices {

/// A message-signalled interrupt, as a PCI function writes it.
struct Msi {
  std::uint64_t address = 0;
  std::uint32_t data = 0;

  bool operator==(const Msi&) const = default;
  void serialize(auto& archive) { archive(address, data); }
};

/// What travels to local APICs, from one another, the I/O APIC or a PCI function.
struct InterruptMessage {
  enum class Delivery { fixed, lowest_priority, smi, reserved, nmi, init, startup, external };
  enum class Shorthand { none, self, all, others };

  /// From the layout that the interrupt command register and a redirection entry share.
  static InterruptMessage from_register(std::uint64_t value);
  /// Nothing if the write is not aimed at the local APICs.
  static std::optional<InterruptMessage> from_msi(Msi msi);

  std::uint8_t vector = 0;
  Delivery delivery = Delivery::fixed;
  std::uint8_t destination = 0;
  bool logical = false;
  bool level_triggered = false;
  Shorthand shorthand = Shorthand::none;
};

}  // namespace twinvm::devices
