#include "world/overlay/contents.h"

#include <algorithm>

namespace twinvm::world {

Reply Contents::read(File* original, std::uint64_t offset, std::size_t size) const {
  if (offset >= size_) return {};
  Reply reply{.data = Bytes(std::min(size, size_ - offset))};
  reply.result = std::ssize(reply.data);
  const Reply below = read_original(original, offset, reply.data);
  if (below.result < 0) return {below.result};

  // The bytes are put together twice, before and after they get their checksum.
  const auto lay_blocks_over = [&](ByteSpan bytes) {
    const std::uint64_t end = offset + bytes.size();
    for (auto it = blocks_.lower_bound(round_down(offset, kBlockSize));
         it != blocks_.end() && it->first < end; ++it) {
      const std::uint64_t from = std::max(offset, it->first);
      const std::uint64_t to = std::min(end, it->first + kBlockSize);
      copy_bytes(ByteView{it->second.bytes()}.subspan(from - it->first, to - from),
                 bytes.subspan(from - offset));
    }
  };
  lay_blocks_over(reply.data);
  reply.sum = checksum(reply.data);
  copy_bytes(below.data, reply.data);
  budget_.custody.require(!below.sum || checksum(below.data) == below.sum, "overlay");
  lay_blocks_over(reply.data);
  return reply;
}

std::int64_t Contents::write(File* original, std::uint64_t offset, ByteView bytes) {
  if (!fits(offset, bytes.size(), INT64_MAX)) return -EFBIG;
  std::int64_t done = 0;
  while (!bytes.empty()) {
    const std::uint64_t start = round_down(offset, kBlockSize);
    const std::size_t count = std::min(bytes.size(), start + kBlockSize - offset);
    const auto put = [&](ByteSpan block) {
      copy_bytes(bytes.first(count), block.subspan(offset - start));
    };
    if (const auto known = blocks_.find(start); known != blocks_.end()) {
      known->second.edit(put);
    } else {
      Bytes block(kBlockSize);
      std::int64_t error = budget_.left == 0 ? -ENOSPC : 0;
      if (error == 0 && count < kBlockSize)
        error = std::min<std::int64_t>(read_original(original, start, block).result, 0);
      if (error < 0) return done > 0 ? done : error;
      put(block);
      blocks_.emplace(start, budget_.keep(std::move(block)));
      --budget_.left;
    }
    const ByteView kept = blocks_.at(start).bytes();
    budget_.custody.require(same_bytes(kept.subspan(offset - start, count), bytes.first(count)),
                            "overlay");
    bytes = bytes.subspan(count);
    offset += count;
    done += static_cast<std::int64_t>(count);
    size_ = std::max(size_, offset);
  }
  return done;
}

void Contents::resize(std::uint64_t size) {
  for (auto it = blocks_.lower_bound(size); it != blocks_.end(); it = blocks_.erase(it)) {
    ++budget_.left;
  }
  if (const auto last = blocks_.find(round_down(size, kBlockSize)); last != blocks_.end()) {
    last->second.edit(
        [&](ByteSpan block) { std::ranges::fill(block.subspan(size % kBlockSize), 0); });
  }
  original_size_ = std::min(original_size_, size);
  size_ = size;
}

Reply Contents::read_original(File* original, std::uint64_t offset, ByteSpan into) const {
  if (offset >= original_size_) return {};
  if (original == nullptr) return {-EIO};
  const auto size = static_cast<std::int64_t>(std::min(into.size(), original_size_ - offset));
  Reply reply =
      original->perform({.op = Op::read_at, .args = {size, static_cast<std::int64_t>(offset)}});
  copy_bytes(reply.data, into);
  return reply;
}

}  // namespace twinvm::world
