#pragma once

#include "engine/checkpoint/capture.h"
#include "storage/durable/directory.h"
#include "storage/state/pages.h"

namespace twinvm::durable {

/// Knows which pages of RAM have changed since the checkpoints on disk, in either mode and across
/// switches. It goes by their checksums.
class Tracker {
 public:
  /// In performance mode it hashes all of RAM each time, until that takes longer than
  /// `survey_budget`. Only then does it use log bits, which cost the guest its huge pages.
  explicit Tracker(Duration survey_budget) : survey_budget_(survey_budget) {}

  /// Brings the checksums up to date.
  void look(const Still& still);

  /// How many pages a checkpoint of this kind would hold.
  std::size_t count(Kind kind) const;

  /// Copies those pages, in ascending order, from what `look` saw.
  std::vector<StoredPage> copy(const Still& still, Kind kind, PagePool& pool);

  Checksum digest() const { return sums_.value().closed_digest(); }

  /// What `copy` gave is on disk.
  void saved(Kind kind);

 private:
  void note(PageNumber page, Checksum sum);
  const PageSet& pages_of(Kind kind) const;

  Duration survey_budget_;
  std::optional<PageSums> sums_;
  std::optional<unsigned> logging_era_;
  PageSet used_;  ///< Those that are not zero.
  PageSet since_full_;
  PageSet since_saved_;
};

}  // namespace twinvm::durable
