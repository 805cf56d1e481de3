#pragma once

#include "base/health/health.h"
#include "storage/durable/checkpoint.h"
#include "storage/durable/journal/journal.h"
#include "storage/durable/tracker.h"
#include "world/host_world.h"

namespace twinvm::durable {

/// The checkpoints that one process writes to a directory: of which kind each is, what goes into
/// it, and when it can go. Calls must not overlap.
class Series {
 public:
  struct Parts {
    const Directory& directory;
    Journal& journal;
    HostWorld& host;
    ras::Health& health;
    std::shared_ptr<const state::Origin> origin;
  };

  struct Written {
    std::uint64_t number = 0;
    Kind kind = Kind::full;
    std::uint64_t pages = 0;
    std::uint64_t bytes = 0;
  };

  /// `resumed` is the full checkpoint that this guest's state came from, if any.
  Series(Parts parts, Settings settings, const Header* resumed);

  const Directory& directory() const { return parts_.directory; }

  /// Copies what the next checkpoint needs. This is all that the guest has to wait for.
  void capture(const Still& still, bool last);

  /// Makes that durable. If either call throws, the earlier checkpoints are as they were.
  Written write();

 private:
  using Sums = std::map<PageNumber, Checksum>;

  struct Draft {
    Kind kind = Kind::full;
    Checkpoint checkpoint;
    std::vector<StoredPage> pages;
    std::vector<StoredPage> attachments;
    Sums attached;
    std::uint64_t journal_volume = 0;
    Checksum sum = 0;  ///< Of all that is not in pages, which have their own.
  };

  /// What has been written since the last full checkpoint.
  struct Since {
    std::uint64_t full = 0;  ///< Its number.
    std::uint64_t full_bytes = 0;
    std::uint64_t journal_volume = 0;
    Sums attached;
    std::uint64_t diff_bytes = 0;  ///< Of the last one.
    std::uint64_t steps = 0;       ///< After that.
    std::uint64_t step_bytes = 0;
  };

  Kind choose_kind() const;
  void capture_world(Draft& draft);
  void account(Draft& draft, std::uint64_t bytes);

  Parts parts_;
  const Checksum origin_sum_ = checksum(parts_.origin->description);
  Header header_;
  Tracker tracker_;
  world::Attachments attachments_;
  std::unique_ptr<PagePool> pool_;
  std::optional<Draft> draft_;
  std::uint64_t previous_ = 0;
  Sums attached_;  ///< As of that checkpoint.
  Since since_;
  std::map<std::uint64_t, Position> full_positions_;
};

}  // namespace twinvm::durable
