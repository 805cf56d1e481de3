#pragma once

#include <span>
#include <vector>

#include "engine/checkpoint/page_pool.h"
#include "engine/replica/replica.h"

namespace twinvm {

/// What a replica was at one point, as a difference from the checkpoint before.
struct Snapshot {
  ReplicaState state;
  std::vector<StoredPage> pages;  ///< In ascending order.
};

/// One replica's account of its RAM: the checksum that each page had at its last checkpoint.
///
/// A log bit only says that a page may have changed. Protecting a page again costs a fault, the
/// price of hashing it some forty times, so it keeps its bit until it has been still for a while.
class PageSums {
 public:
  explicit PageSums(GuestMemory& memory) : memory_(memory) {}

  Checksum sum(PageNumber page) const { return page < entries_.size() ? entries_[page].sum : 0; }
  void set(PageNumber page, Checksum sum);

  /// The pages that may differ from their sums, faults aside.
  PageSet touched();

  /// Whether the page had its log bit when `touched` last looked.
  bool was_logged(PageNumber page) const { return logged_.contains(page); }

  /// Copies the pages that do differ.
  std::vector<StoredPage> stage(PagePool& pool);

  /// Up to `enough` pages in which RAM is not the last checkpoint with `staged` on top.
  std::vector<PageNumber> compare(std::span<const StoredPage> staged, std::size_t enough);

  /// A checksum of all of RAM as it is now. It does not depend on which pages have log bits.
  Checksum digest();

  /// The same for RAM at the last checkpoint.
  Checksum closed_digest() const { return digest_; }

  /// Ends the epoch in which these pages changed. It must follow `stage` or `compare` directly.
  void close_epoch(std::span<const StoredPage> changed);

  /// RAM has been made to match the sums.
  void reopen() { discarded_ = {}; }

  /// Clears every log bit and forgets which pages were hot. RAM must match the sums.
  void cool();

  GuestMemory& memory() const { return memory_; }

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
  PageSet logged_;
  PageSet discarded_;
  Checksum digest_ = 0;
};

}  // namespace twinvm
