#include "devices/virtio/chain.h"

#include <algorithm>

namespace twinvm::devices::virtio {

void Buffers::append(PhysicalAddress address, std::uint32_t size) {
  pieces_.push_back({address, size});
  size_ += size;
}

bool Buffers::covers(PhysicalAddress address, std::size_t size) const {
  return std::ranges::any_of(
      pieces_, [&](const Piece& piece) { return fits(address - piece.address, size, piece.size); });
}

/// Calls `visit(address, done, count)` for each stretch of RAM, after `done` bytes of the range.
void Buffers::for_each_part(std::uint64_t offset, std::size_t size, auto visit) const {
  std::size_t done = 0;
  for (const Piece& piece : pieces_) {
    if (done == size) break;
    if (offset >= piece.size) {
      offset -= piece.size;
      continue;
    }
    const std::size_t count = std::min(piece.size - offset, size - done);
    visit(piece.address + offset, done, count);
    done += count;
    offset = 0;
  }
}

void Buffers::read(const GuestRam& ram, std::uint64_t offset, ByteSpan data) const {
  for_each_part(offset, data.size(), [&](PhysicalAddress at, std::size_t done, std::size_t count) {
    copy_bytes(ram.view(at, count), data.subspan(done));
  });
}

void Buffers::write(GuestRam& ram, std::uint64_t offset, ByteView data) const {
  for_each_part(offset, data.size(), [&](PhysicalAddress at, std::size_t done, std::size_t count) {
    copy_bytes(data.subspan(done, count), ram.edit(at, count));
  });
}

}  // namespace twinvm::devices::virtio
