#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "base/bytes.h"

namespace twinvm::devices {

/// `width` bits of `value`, from bit `first` up.
constexpr std::uint64_t field(std::uint64_t value, unsigned first, unsigned width) {
  return value >> first & ((1ULL << width) - 1);
}

constexpr bool bit(std::uint64_t value, unsigned index) { return field(value, index, 1) != 0; }

/// Replaces the bits of `target` that `mask` selects.
template <std::unsigned_integral T>
constexpr void set_masked(T& target, std::type_identity_t<T> mask, std::type_identity_t<T> value) {
  target = (target & ~mask) | (value & mask);
}

template <std::unsigned_integral T>
constexpr void set_bit(T& target, unsigned index, bool value) {
  set_masked(target, T{1} << index, T{value} << index);
}

/// Replaces half of a 64-bit register.
constexpr void set_half(std::uint64_t& target, bool high, std::uint32_t value) {
  const unsigned shift = high ? 32 : 0;
  set_masked(target, 0xffff'ffffULL << shift, std::uint64_t{value} << shift);
}

/// What a read of up to 8 bytes gives where nothing answers.
constexpr std::uint64_t all_ones(unsigned size) {
  return size >= sizeof(std::uint64_t) ? ~0ULL : (1ULL << 8 * size) - 1;
}

/// Up to 4 bytes of a block of registers. Those beyond its end read as zero.
inline std::uint32_t read_registers(ByteView registers, std::uint64_t offset, unsigned size) {
  std::uint32_t value = 0;
  if (offset >= registers.size()) return value;
  const auto count = std::min<std::size_t>({size, sizeof value, registers.size() - offset});
  std::memcpy(&value, &registers[offset], count);
  return value;
}

constexpr unsigned to_bcd(unsigned value) {
  unsigned result = 0;
  for (unsigned shift = 0; value != 0; value /= 10, shift += 4) result |= value % 10 << shift;
  return result;
}

constexpr unsigned from_bcd(unsigned value) {
  unsigned result = 0;
  for (unsigned weight = 1; value != 0; value >>= 4, weight *= 10) result += value % 16 * weight;
  return result;
}

}  // namespace twinvm::devices
