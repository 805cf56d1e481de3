#pragma once

#include <functional>

#include "engine/checkpoint/page_pool.h"
#include "engine/replica/memory.h"

namespace twinvm {

/// The checksum that each page of a replica's RAM had at its last checkpoint.
///
/// A log bit only says that a page may have changed. Protecting a page again costs a fault, the
/// price of hashing it some forty times, so it keeps its bit until it has been still for a while.
class PageSums {
 public:
  using Visit = std::function<void(PageNumber, Checksum)>;

  explicit PageSums(GuestMemory& memory) : memory_(memory) {}

  Checksum sum(PageNumber page) const { return page < entries_.size() ? entries_[page].sum : 0; }
  /// Returns whether that is a change.
  bool set(PageNumber page, Checksum sum);
  /// Writes a page of RAM too, and returns whether that then has this checksum.
  [[nodiscard]] bool put(PageNumber page, Checksum sum, ByteView bytes);

  /// The pages that may differ from their sums, faults aside.
  PageSet touched();
  /// Returns the same, and clears every log bit. Until it is first called, no log bit is used, and
  /// every page counts as touched.
  PageSet watch();
  void stop_watching() { watching_ = false; }
  /// Whether the page had its log bit when `touched` last looked.
  bool was_logged(PageNumber page) const { return logged_.contains(page); }

  std::size_t logged_count() const { return logged_.count(); }

  /// Hashes these pages, and visits those that have changed.
  void update(const PageSet& pages, const Visit& visit);
  /// Up to `enough` pages in which RAM is not the last checkpoint with `staged` on top.
  std::vector<PageNumber> compare(std::span<const StoredPage> staged, std::size_t enough);

  /// A checksum of all of RAM as it is now. It does not depend on which pages have log bits.
  Checksum digest();
  /// The same for RAM as the sums have it.
  Checksum closed_digest() const { return digest_; }

  /// The sums have been made to match RAM, directly after `touched`.
  void close_epoch();
  /// RAM has been made to match the sums.
  void reopen() { discarded_ = {}; }

 private:
  struct Entry {
    Checksum sum = 0;
    std::uint8_t still_for = 0;  ///< Epochs.
    bool cooled_before = false;
  };

  Entry& entry(PageNumber page);
  Checksum current_sum(PageNumber page) const;

  GuestMemory& memory_;
  std::vector<Entry> entries_;
  bool watching_ = false;
  PageSet logged_;
  PageSet discarded_;
  Checksum digest_ = 0;
};

}  // namespace twinvm
