#include "backends/direct/page_walk.h"

namespace twinvm::direct {

using namespace x86::paging;

/// The entry at `level` under `from`. Under a huge page that is a part of the page.
Entry PageWalk::descend(Entry from, VirtualAddress address, unsigned level) const {
  if ((from & kPresent) == 0) return 0;
  const std::uint64_t index = index_of(address, level);
  if ((from & kHuge) != 0) {
    return (from & ~(kFrame & (span_of(level + 1) - 1))) + index * span_of(level);
  }
  const ByteSpan table = ram_.page(page_of(frame_of(from)));
  if (table.empty()) return 0;
  const Entry entry = std::atomic_ref{reinterpret_cast<Entry*>(table.data())[index]}.load(
      std::memory_order_acquire);
  if ((entry & kPresent) == 0) return 0;
  return (entry & (from | ~(kWritable | kUser))) | (from & kNoExecute);
}

Entry PageWalk::directory_entry(VirtualAddress address) const {
  if (address.value >= span_of(kRootLevel + 1) / 2) return 0;
  Entry entry = root_ | kPresent | kWritable | kUser;
  for (unsigned level = kRootLevel; level >= kDirectoryLevel; --level)
    entry = descend(entry, address, level);
  return entry;
}

Entry PageWalk::page(VirtualAddress address) const {
  return descend(directory_entry(address), address, 0);
}

PageWalk::Chunk PageWalk::chunk(VirtualAddress start) const {
  const Entry directory = directory_entry(start);
  Chunk entries{};
  for (std::size_t i = 0; i < entries.size(); ++i)
    entries[i] = descend(directory, start + i * kPageSize, 0);
  return entries;
}

ByteSpan PageWalk::rest_of_page(VirtualAddress address) const {
  const Entry entry = page(address);
  const ByteSpan bytes = entry != 0 ? ram_.page(page_of(frame_of(entry))) : ByteSpan{};
  return bytes.empty() ? bytes : bytes.subspan(address.page_offset());
}

ByteView PageWalk::read(VirtualAddress address, ByteSpan bytes) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ByteView part = rest_of_page(address + done);
    if (part.empty()) break;
    const std::size_t size = std::min(part.size(), bytes.size() - done);
    copy_bytes(part.first(size), bytes.subspan(done));
    done += size;
  }
  return bytes.first(done);
}

}  // namespace twinvm::direct
