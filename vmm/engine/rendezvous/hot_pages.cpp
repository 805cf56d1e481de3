#include "engine/rendezvous/hot_pages.h"

namespace twinvm {
namespace {

constexpr std::size_t kMostHotPages = 32;

}  // namespace

HotPages::HotPages(GuestMemory& memory) {
  const PageSet& written = memory.read_log_bits();
  if (written.count() <= kMostHotPages) return;
  written.for_each([&](PageNumber page) {
    sums_.emplace_hint(sums_.end(), page, page_checksum(memory.page(page)));
  });
}

std::map<PageNumber, Bytes> HotPages::among(const std::vector<StoredPage>& changed) const {
  std::vector<const StoredPage*> hot;
  for (const StoredPage& page : changed) {
    const auto before = sums_.find(page.number);
    if (before == sums_.end() || before->second != page.sum) hot.push_back(&page);
  }
  std::map<PageNumber, Bytes> some;
  const std::size_t count = std::min(hot.size(), kMostHotPages);
  for (std::size_t i = 0; i < count; ++i) {
    const StoredPage& page = *hot[i * hot.size() / count];
    some.emplace(page.number, copy_of(page.bytes()));
  }
  return some;
}

}  // namespace twinvm
