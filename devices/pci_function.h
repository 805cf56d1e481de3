#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/address.h"

namespace twinvm::devices {

struct PciIdentity {
  std::uint16_t vendor = 0;
  std::uint16_t device = 0;
  std::uint32_t class_code = 0;  ///< Class, subclass and interface.
  std::uint8_t revision = 0;
  std::uint16_t subsystem = 0;
};

/// The configuration space of a PCI function with at most one BAR, of 32-bit memory.
class PciFunction {
 public:
  static constexpr unsigned kSize = 256;

  explicit PciFunction(const PciIdentity& identity = {});

  /// `size` is a power of two.
  void add_bar(std::uint32_t size);
  /// Appends a capability whose bits the guest may change where `writable` has them set. Both
  /// start at the id. Returns its offset.
  unsigned add_capability(ByteView capability, ByteView writable = {});
  /// Does what firmware would: places the BAR, turns it on and notes the interrupt line.
  void assign(PhysicalAddress bar, unsigned irq);

  /// Sizes are at most 4. Bytes beyond the space read as zero.
  std::uint32_t read(unsigned offset, unsigned size) const;
  void write(unsigned offset, unsigned size, std::uint32_t value);

  /// Where in the BAR an address is, if the function answers to it.
  std::optional<std::uint32_t> decode(PhysicalAddress address) const;
  bool bus_master() const;

  void set_interrupt(bool level);
  /// The level of INTA#, unless the guest has disabled it.
  bool interrupt() const;

  void serialize(auto& archive) { archive(bytes_, writable_, last_link_, free_); }

 private:
  std::array<std::uint8_t, kSize> bytes_{};
  std::array<std::uint8_t, kSize> writable_{};
  unsigned last_link_;  ///< The end of the list of capabilities.
  unsigned free_;
};

}  // namespace twinvm::devices
