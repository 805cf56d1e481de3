#include "engine/checkpoint/page_pool.h"

#include <sys/mman.h>

namespace twinvm {

void PagePool::Return::operator()(Page* page) const {
  const std::scoped_lock lock{pool->mutex_};
  pool->free_.push_back(page);
}

PagePool::Buffer PagePool::copy(ByteView page) {
  Buffer buffer{take(), Return{this}};
  copy_bytes(page, *buffer);
  return buffer;
}

StoredPage PagePool::store(PageNumber number, Checksum sum, ByteView page) {
  return {number, sum, sum == 0 ? nullptr : copy(page)};
}

StoredPage PagePool::keep(StoredPage page) {
  return page.lent != nullptr ? store(page.number, page.sum, page.bytes()) : std::move(page);
}

PagePool::Page* PagePool::take() {
  const std::scoped_lock lock{mutex_};
  if (free_.empty()) {
    const ByteSpan slab = slabs_.emplace_back(Mapping::anonymous(kHugePageSize)).bytes();
    ::madvise(slab.data(), slab.size(), MADV_HUGEPAGE);
    ::madvise(slab.data(), slab.size(), MADV_UNMERGEABLE);
    for (std::size_t end = slab.size(); end > 0; end -= kPageSize) {
      free_.push_back(reinterpret_cast<Page*>(&slab[end - kPageSize]));
    }
  }
  Page* page = free_.back();
  free_.pop_back();
  return page;
}

ByteView StoredPage::bytes() const {
  static constexpr PagePool::Page kZeros{};
  if (lent != nullptr) return {lent, kPageSize};
  return buffer ? *buffer : kZeros;
}

}  // namespace twinvm
