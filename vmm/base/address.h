#pragma once

#include <compare>
#include <cstdint>

#include "base/bytes.h"

namespace twinvm {

constexpr std::size_t kPageSize = 4 * kKiB;
constexpr std::size_t kHugePageSize = 2 * kMiB;

/// A guest address. The tag keeps physical and virtual ones from being mixed up.
template <class Tag>
struct Address {
  std::uint64_t value = 0;

  constexpr Address() = default;
  constexpr explicit Address(std::uint64_t address) : value(address) {}

  constexpr Address page_start() const { return Address{round_down(value, kPageSize)}; }
  constexpr std::size_t page_offset() const { return value % kPageSize; }

  constexpr Address operator+(std::uint64_t offset) const { return Address{value + offset}; }
  constexpr Address operator-(std::uint64_t offset) const { return Address{value - offset}; }
  constexpr std::uint64_t operator-(Address other) const { return value - other.value; }
  constexpr Address& operator+=(std::uint64_t offset) { return *this = *this + offset; }
  constexpr auto operator<=>(const Address&) const = default;

  void serialize(auto& archive) { archive(value); }
};

using PhysicalAddress = Address<struct PhysicalTag>;
using VirtualAddress = Address<struct VirtualTag>;

/// The number of a page of guest RAM.
using PageNumber = std::uint64_t;

constexpr PageNumber page_of(PhysicalAddress address) { return address.value / kPageSize; }
constexpr PhysicalAddress address_of(PageNumber page) { return PhysicalAddress{page * kPageSize}; }

}  // namespace twinvm
