#pragma once

#include <deque>

#include "engine/checkpoint/page_sums.h"
#include "engine/replica/replica.h"

namespace twinvm {

/// What a replica was at one point, as a difference from the checkpoint before.
struct Snapshot {
  ReplicaState state;
  std::vector<StoredPage> pages;  ///< In ascending order.

  bool is_lent() const { return !pages.empty() && pages.back().lent != nullptr; }
};

/// The last checkpoint, whole and checksummed, and the undo log that leads to a few before it.
class Image {
 public:
  static constexpr std::size_t kMostGenerations = 4;
  static constexpr std::size_t kMostUndoBytes = 32 * kMiB;

  struct Generation {
    ReplicaState state;
    Checksum state_sum = 0;
    std::uint64_t position = 0;    ///< In the log, of the first record after it.
    std::vector<StoredPage> undo;  ///< What the next generation replaced.
  };

  /// Sets a page with no undo, to build the first checkpoint.
  void put(StoredPage page) { exchange(page); }

  /// `state_sum` must come from the other replica than the snapshot.
  void commit(Snapshot snapshot, Checksum state_sum, std::uint64_t position);

  /// The same for a snapshot that is lent. It is copied over what it replaces, so that no more
  /// memory is needed, and no older generation is left.
  void overwrite(Snapshot snapshot, Checksum state_sum, std::uint64_t position, PagePool& pool);

  /// Makes the generation before the newest the checkpoint. False if there is none.
  bool rewind();

  /// Forgets the generations that begin before a position in the log, except for the newest.
  void forget_before(std::uint64_t position);

  const Generation& newest() const { return generations_.back(); }
  const Generation& oldest() const { return generations_.front(); }

  PageNumber page_count() const { return pages_.size(); }
  const StoredPage& page(PageNumber number) const;
  std::size_t stored_bytes() const { return stored_ * kPageSize; }

  /// The stored bytes of a page: none for a page of zeros.
  ByteSpan storage(PageNumber number) const;

  bool state_is_intact() const { return newest().state.checksum() == newest().state_sum; }
  bool intact(PageNumber number) const {
    return !page(number).buffer || page_checksum(page(number).bytes()) == page(number).sum;
  }

  /// Repairs a damaged page from one of `copies`, if one has the right checksum, or else by finding
  /// the single bit that is wrong. False if neither works.
  bool repair(PageNumber number, std::span<const ByteView> copies) const;

  /// Moves a stored page to another buffer. The old one is never used again.
  void retire(PageNumber number);

 private:
  void exchange(StoredPage& page);

  std::vector<StoredPage> pages_;
  std::vector<PagePool::Buffer> retired_;
  std::size_t stored_ = 0;
  std::deque<Generation> generations_;
};

}  // namespace twinvm
