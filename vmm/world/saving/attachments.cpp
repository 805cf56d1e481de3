#include "world/saving/attachments.h"

#include "base/error.h"
#include "base/finally.h"
#include "world/descriptors.h"

namespace twinvm::world {

void Attachments::begin(Take take) {
  take_ = std::move(take);
  earlier_ids_ = std::exchange(ids_, {});
}

Attachments::Id Attachments::id_for(Identity file) {
  const auto earlier = earlier_ids_.find(file);
  return ids_.emplace(file, earlier != earlier_ids_.end() ? earlier->second : next_id_++)
      .first->second;
}

Attachments::Id Attachments::add_file(const File& file, std::uint64_t size, std::string_view what) {
  constexpr std::uint64_t kPiece = 256 * kKiB;
  if (const auto known = ids_.find(file.identity()); known != ids_.end()) return known->second;
  const Id id = id_for(file.identity());
  with_reader(file.descriptor(), [&](int reader) {
    const Finally put_back{
        [reader, offset = ::lseek(reader, 0, SEEK_CUR)] { ::lseek(reader, offset, SEEK_SET); }};
    for (std::uint64_t at = 0; at < size; at += kPiece) {
      const off_t data = ::lseek(reader, static_cast<off_t>(at), SEEK_DATA);
      if (data < 0 && errno == ENXIO) return;
      if (data > 0) at = round_down(data, kPageSize);
      Bytes piece = read_range(reader, at, kPiece, what);
      piece.resize(round_up(piece.size(), kPageSize));
      for (std::size_t page = 0; page < piece.size(); page += kPageSize) {
        add(id, at + page, ByteView{piece}.subspan(page, kPageSize));
      }
    }
  });
  return id;
}

bool Attachments::matches(const Blocks& blocks, Id id, int fd, std::uint64_t size,
                          std::string_view what) {
  const Bytes zeros(kPageSize);
  for (std::uint64_t at = 0; at < size; at += kPageSize) {
    const auto block = blocks.find(number_of(id, at));
    const ByteView saved = block == blocks.end() ? zeros : block->second;
    const std::size_t length = std::min(kPageSize, size - at);
    if (!same_bytes(read_range(fd, at, length, what), saved.first(length))) return false;
  }
  return true;
}

void Attachments::write_file(const Blocks& blocks, Id id, int fd, std::uint64_t size,
                             std::string_view what) {
  checked(::ftruncate(fd, 0), what);
  const PageNumber first = number_of(id, 0);
  for (auto block = blocks.lower_bound(first); block != blocks.end(); ++block) {
    if (block->first >= number_of(id, round_up(size, kPageSize))) break;
    const std::uint64_t offset = (block->first - first) * kPageSize;
    write_range(fd, offset, ByteView{block->second}.first(std::min(kPageSize, size - offset)),
                what);
  }
  checked(::ftruncate(fd, static_cast<off_t>(size)), what);
}

}  // namespace twinvm::world
