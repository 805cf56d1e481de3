#pragma once

#include <bitset>
#include <functional>

#include <optional>
#include "backends/direct/ram.h"

namespace twinvm::direct {

/// Which pages the guest has written.
///
/// A page is open or closed, and the guest can write only those that are open. One that is open and
/// used counts as written. So memory that was never touched stays open, and filling it costs
/// nothing more than it does natively.
///
/// Each border between open and closed pages takes one of the process's limited mappings. When
/// there are too many, pages stay open that need not.
class WriteLog {
 public:
  /// Opening and closing is decided for so many pages at a time.
  static constexpr std::size_t kFrame = kHugePageSize / kPageSize;

  explicit WriteLog(const Ram& ram) : ram_(ram) {}

  bool is_open(PageNumber page) const { return !closed_.contains(page); }

  /// Opens a page that the guest wants to write, and those of its frame that it is likely to next.
  void open(PageNumber page);

  /// Takes pages out of the log. `enforce` is given the frames that have changed, and must return
  /// with the guest unable to write what is now closed.
  void close(const PageSet& pages, const std::function<void(std::span<const cpu::Pages>)>& enforce);

  const PageSet& read();

  /// The pages have been discarded.
  void forget(cpu::Pages pages);

  /// Opens everything.
  void reset();

  std::optional<PageNumber> exact;  ///< It is not opened along with another.

 private:
  using Bits = std::bitset<kFrame>;

  static Bits bits_of(const PageSet& set, PageNumber first);
  bool set_closed(PageNumber first, const Bits& closed);

  const Ram& ram_;
  PageSet closed_;
  PageSet written_;  ///< As far as that has been found.
  std::size_t borders_ = 0;
};

}  // namespace twinvm::direct
