#include "world/listing.h"

#include <algorithm>

namespace twinvm::world {

Reply list_from(const std::vector<Listed>& entries, std::int64_t& offset, std::size_t size) {
  constexpr std::size_t kNameAt = offsetof(dirent64, d_name);
  Bytes records;
  for (auto entry = std::ranges::lower_bound(entries, offset, {}, &Listed::position);
       entry != entries.end(); ++entry) {
    const std::size_t at = records.size();
    const std::size_t length = round_up(kNameAt + entry->name.size() + 1, alignof(dirent64));
    if (!fits(at, length, size)) {
      if (at == 0) return {-EINVAL};
      break;
    }
    offset = entry->position + 1;
    records.resize(at + length);
    const ByteSpan record = ByteSpan{records}.subspan(at);
    store(record, offsetof(dirent64, d_ino), entry->inode);
    store(record, offsetof(dirent64, d_off), offset);
    store(record, offsetof(dirent64, d_reclen), static_cast<std::uint16_t>(length));
    store(record, offsetof(dirent64, d_type), static_cast<std::uint8_t>(IFTODT(entry->type)));
    std::ranges::copy(entry->name, record.begin() + kNameAt);
  }
  return {static_cast<std::int64_t>(records.size()), std::move(records)};
}

}  // namespace twinvm::world
