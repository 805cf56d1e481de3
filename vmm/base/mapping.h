#pragma once

#include <optional>
#include <utility>

#include "base/bytes.h"

namespace twinvm {

/// Owns a range of host memory from mmap.
class Mapping {
 public:
  /// Zero-filled private memory, aligned to a huge page, that costs nothing until it is touched.
  static Mapping anonymous(std::size_t size);
  static Mapping shared(int fd, std::size_t size);
  static Mapping shared_and_aligned(int fd, std::size_t size);

  /// Takes the host's frames from under whole anonymous pages, which then read as zeros.
  static std::optional<Mapping> take_backing(ByteSpan pages);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  ByteSpan bytes() const { return bytes_; }

 private:
  explicit Mapping(ByteSpan bytes) : bytes_(bytes) {}

  ByteSpan bytes_;
};

}  // namespace twinvm
