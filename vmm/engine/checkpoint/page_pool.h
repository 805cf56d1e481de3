#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "base/address.h"
#include "base/checksum.h"
#include "base/mapping.h"

namespace twinvm {

struct StoredPage;

/// Page-sized buffers that are reused while warm. Any thread may take or drop one. The memory goes
/// back to the host with the pool, which must outlive them.
class PagePool {
 public:
  using Page = std::array<std::uint8_t, kPageSize>;

  struct Return {
    PagePool* pool;
    void operator()(Page* page) const;
  };
  using Buffer = std::unique_ptr<Page, Return>;

  Buffer copy(ByteView page);
  StoredPage store(PageNumber number, Checksum sum, ByteView page);
  /// Copies a page if it is only lent.
  StoredPage keep(StoredPage page);

 private:
  Page* take();

  std::mutex mutex_;
  std::vector<Mapping> slabs_;
  std::vector<Page*> free_;
};

/// A copy of one page of RAM. A page of zeros takes no buffer.
struct StoredPage {
  PageNumber number = 0;
  Checksum sum = 0;
  PagePool::Buffer buffer;
  /// Instead of a buffer: the page itself, in the RAM of a replica that stands still.
  const std::uint8_t* lent = nullptr;

  ByteView bytes() const;
};

}  // namespace twinvm
