#pragma once

#include <functional>

#include "storage/durable/journal/change.h"
#include "storage/durable/storage.h"

namespace twinvm::durable {

/// Counts the bytes that a ChangeLog has ever held.
using Position = std::uint64_t;

/// The journal's folder: Changes in segments, the files that the guest removed, and a head that
/// says how far the segments must reach.
class ChangeLog {
 public:
  explicit ChangeLog(Path folder);

  const Path& folder() const { return folder_; }
  Position end() const { return end_; }

  /// The bytes that have been appended and kept since this was made.
  std::uint64_t volume() const { return volume_; }

  /// Leaves the log as it was if it throws.
  void append(const Change& change);
  void sync();

  /// Keeps a file that is about to be removed, for the next Change to be appended.
  change::Removed::Kept keep(const Path& path, const struct stat& status);
  Path kept(Position position) const;
  std::map<Position, Path> all_kept() const;
  /// Whether this names a file that was kept before a position. It may be forgotten by now.
  bool was_kept_before(Position position, const Path& path) const;

  /// Notes that changes are missing here, so that nothing is ever undone across this place.
  void leave_gap();

  /// What follows can be forgotten apart from what came before.
  void start_segment();
  void forget_before(Position position) const;

  /// Sets some room aside, or throws if the disk is full.
  void reserve() const;
  /// False if there was none.
  bool release_reserve() const;

  /// Notes that files are being changed now. It is cheap to call it often.
  void touch();
  /// The latest time of day at which the guest, or an undoing, can have changed a file.
  Duration last_activity() const { return last_activity_; }

  /// Visits the changes from a position on. Throws an Error if any is missing or damaged.
  void read(Position from, const std::function<void(Position, const Change&)>& visit) const;
  Change read_one(Position position) const;

  /// Forgets the changes from a position on for good. The next is appended there.
  void cut(Position position);

 private:
  void write_head();

  Path folder_;
  Fd head_;
  Fd segment_;
  Position segment_start_ = 0;
  Position end_ = 0;
  Position synced_ = 0;
  std::uint64_t volume_ = 0;
  Instant touched_;
  Duration last_activity_ = Duration::max();
};

}  // namespace twinvm::durable
