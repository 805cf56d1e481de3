#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "devices/interrupt_message.h"

namespace twinvm::devices {

/// The MSI-X table of a PCI function and its pending bits.
class MsixTable {
 public:
  /// At most 32 vectors, all masked.
  explicit MsixTable(unsigned vectors = 0);

  unsigned size() const { return entries_.size(); }
  std::uint32_t read(unsigned offset) const;
  void write(unsigned offset, std::uint32_t value);
  std::uint32_t pending() const { return pending_; }

  /// Ignores a vector that does not exist.
  void raise(unsigned vector);
  void withdraw_all() { pending_ = 0; }
  /// The message of a pending vector that is not masked.
  std::optional<Msi> take_message();

  void serialize(auto& archive) { archive(entries_, pending_); }

 private:
  std::vector<std::array<std::uint32_t, 4>> entries_;
  std::uint32_t pending_ = 0;
};

}  // namespace twinvm::devices
