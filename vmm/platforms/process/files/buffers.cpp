#include "platforms/process/files/buffers.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>

namespace twinvm::process {

Buffers Buffers::single(Call& call) {
  if (call.arg<std::int64_t>(2) < 0) throw Refusal{EFAULT};
  return {call, {{call.pointer(1), call.arg(2)}}};
}

Buffers Buffers::vector(Call& call) { return listed(call, call.pointer(1), call.arg<unsigned>(2)); }

Buffers Buffers::message(Call& call) { return of(call, call.get<msghdr>(call.pointer(1))); }

Buffers Buffers::of(Call& call, const msghdr& header) {
  if (header.msg_iovlen > UIO_MAXIOV) throw Refusal{EMSGSIZE};
  return listed(call, VirtualAddress{reinterpret_cast<std::uint64_t>(header.msg_iov)},
                header.msg_iovlen);
}

Buffers Buffers::listed(Call& call, VirtualAddress iovecs, std::size_t count) {
  static_assert(sizeof(Segment) == sizeof(iovec));
  if (count > UIO_MAXIOV) throw Refusal{EINVAL};
  return {call, load_all<Segment>(call.read(iovecs, count * sizeof(Segment)))};
}

Buffers::Buffers(Call& call, std::vector<Segment> segments)
    : call_(call), segments_(std::move(segments)) {
  for (const Segment& segment : segments_) {
    if (segment.size > INT64_MAX) throw Refusal{EINVAL};
    size_ = std::min(size_ + segment.size, kLargest);
  }
}

std::uint64_t Buffers::alignment() const {
  std::uint64_t bits = 0;
  for (const Segment& segment : slice(0, size_)) bits |= segment.start.value | segment.size;
  return bits;
}

Bytes Buffers::gather(std::size_t offset, std::size_t size) const {
  Bytes bytes;
  for (const Segment& segment : slice(offset, size)) {
    Bytes piece = call_.read(segment.start, call_.readable(segment.start, segment.size));
    const bool whole = piece.size() == segment.size;
    if (bytes.empty()) {
      bytes = std::move(piece);
    } else {
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    }
    if (!whole) break;
  }
  if (bytes.empty()) throw Refusal{EFAULT};
  return bytes;
}

std::size_t Buffers::room(std::size_t offset, std::size_t size) const {
  std::size_t total = 0;
  for (const Segment& segment : slice(offset, size)) {
    const std::size_t writable = call_.writable(segment.start, segment.size);
    total += writable;
    if (writable < segment.size) break;
  }
  return total;
}

void Buffers::scatter(std::size_t offset, ByteView bytes) const {
  for (const Segment& segment : slice(offset, bytes.size())) {
    call_.write(segment.start, bytes.first(segment.size));
    bytes = bytes.subspan(segment.size);
  }
}

auto Buffers::slice(std::size_t offset, std::size_t size) const -> std::vector<Segment> {
  std::vector<Segment> pieces;
  for (const Segment& segment : segments_) {
    const std::size_t skipped = std::min(offset, segment.size);
    const std::size_t taken = std::min(size, segment.size - skipped);
    if (taken > 0) pieces.push_back({segment.start + skipped, taken});
    offset -= skipped;
    size -= taken;
  }
  return pieces;
}

}  // namespace twinvm::process
