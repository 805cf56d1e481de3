#pragma once

#include <cstdint>
#include <vector>

#include "devices/backends.h"

namespace twinvm::devices::virtio {

/// Pieces of guest RAM, all checked, that are read or written as one run of bytes.
class Buffers {
 public:
  void append(PhysicalAddress address, std::uint32_t size);
  std::uint64_t size() const { return size_; }

  /// Whether one piece holds all of this range.
  bool covers(PhysicalAddress address, std::size_t size) const;

  // Both stop at the end of the buffers.
  void read(const GuestRam& ram, std::uint64_t offset, ByteSpan data) const;
  void write(GuestRam& ram, std::uint64_t offset, ByteView data) const;

  void serialize(auto& archive) { archive(pieces_, size_); }

 private:
  struct Piece {
    PhysicalAddress address;
    std::uint32_t size = 0;

    void serialize(auto& archive) { archive(address, size); }
  };

  void for_each_part(std::uint64_t offset, std::size_t size, auto visit) const;

  std::vector<Piece> pieces_;
  std::uint64_t size_ = 0;
};

/// One request. Its descriptors are copied, so the guest cannot change them once they are checked.
struct Chain {
  std::uint16_t head = 0;
  Buffers readable;
  Buffers writable;
  std::uint64_t progress = 0;  ///< For a device that needs several calls to serve it.

  void serialize(auto& archive) { archive(head, readable, writable, progress); }
};

}  // namespace twinvm::devices::virtio
