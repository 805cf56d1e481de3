#pragma once

#include <atomic>
#include <optional>

#include "backends/cpu/vm.h"
#include "base/child.h"
#include "base/mapping.h"

namespace twinvm::direct {

/// A file of zeros.
Fd make_memory_file(const char* name, std::uint64_t size);

/// A replica's physical memory, as a file that both the monitor and the sandbox map. A page takes
/// up the host's memory from its first touch, even if that only reads.
class Ram {
 public:
  explicit Ram(std::uint64_t limit);

  const Fd& file() const { return file_; }
  ByteSpan bytes() const { return mapping_.bytes(); }

  /// RAM is all below this, and the spare pages.
  PageNumber end() const { return end_; }
  void extend(PageNumber end) { end_ = std::max<PageNumber>(end_, end); }
  bool contains(PageNumber page) const {
    return page < end_ || page - limit_ < cpu::Vm::kSparePages;
  }

  /// Empty unless it `contains` that page.
  ByteSpan page(PageNumber number) const {
    return contains(number) ? cpu::Pages{number, number + 1}.in(bytes()) : ByteSpan{};
  }

  // As in cpu::Vm.

  void discard(cpu::Pages pages) const;
  void wipe(PageNumber number) const;
  bool retire(PageNumber number);
  void add_used(cpu::Pages pages, PageSet& to) const;
  bool is_used(PageNumber number) const { return next_used(number) == number; }
  void prefer_huge_pages(cpu::Pages pages) const;

 private:
  PageNumber next_used(PageNumber from) const;

  PageNumber limit_;
  std::atomic<PageNumber> end_ = 0;
  Fd file_;
  Mapping mapping_;
  std::optional<Pipe> retired_;  ///< A pipe keeps the very pages that were spliced into it.
};

}  // namespace twinvm::direct
