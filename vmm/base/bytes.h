#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <vector>

namespace twinvm {

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;
using ByteSpan = std::span<std::uint8_t>;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;

template <class T>
concept Plain = std::is_trivially_copyable_v<T>;

template <Plain T>
ByteView bytes_of(const T& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

template <Plain T>
ByteSpan writable_bytes_of(T& value) {
  return {reinterpret_cast<std::uint8_t*>(&value), sizeof value};
}

inline ByteView bytes_of_text(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline std::string_view text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes copy_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

inline bool same_bytes(ByteView a, ByteView b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

/// Copies to the start of `to`, and throws std::out_of_range if that is too short. Use it rather
/// than std::ranges::copy, which in GCC 12 moves constant bytes one at a time.
inline void copy_bytes(ByteView from, ByteSpan to) {
  if (from.size() > to.size()) throw std::out_of_range("copy outside a buffer");
  if (!from.empty()) std::memmove(to.data(), from.data(), from.size());
}

/// Whether [offset, offset + length) lies within `size` bytes. Cannot overflow.
constexpr bool fits(std::uint64_t offset, std::uint64_t length, std::uint64_t size) {
  return offset <= size && length <= size - offset;
}

/// Reads a T at any alignment. Throws std::out_of_range if it does not fit.
template <Plain T>
T load(ByteView bytes, std::size_t offset = 0) {
  if (!fits(offset, sizeof(T), bytes.size())) throw std::out_of_range("load outside a buffer");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

/// Every whole T in a buffer.
template <Plain T>
std::vector<T> load_all(ByteView bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = load<T>(bytes, i * sizeof(T));
  return values;
}

template <Plain T>
Bytes copy_all(const std::vector<T>& values) {
  return copy_of({reinterpret_cast<const std::uint8_t*>(values.data()), values.size() * sizeof(T)});
}

/// Writes a T at any alignment. Throws std::out_of_range if it does not fit.
template <Plain T>
void store(ByteSpan bytes, std::size_t offset, const T& value) {
  if (!fits(offset, sizeof(T), bytes.size())) throw std::out_of_range("store outside a buffer");
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value - value % unit;
}

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return round_down(value + unit - 1, unit);
}

}  // namespace twinvm
