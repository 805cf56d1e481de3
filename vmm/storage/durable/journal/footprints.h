#pragma once

#include <set>

#include "storage/durable/journal/change_log.h"

namespace twinvm::durable {

/// Keeps the size and time that the guest has left each file with, so that a change by anyone else
/// shows however soon it follows. The table is not synced, and so holds until the host reboots.
class Footprints {
 public:
  explicit Footprints(const Path& folder);

  /// Call it before the guest changes a file or its name. If someone else has changed the file
  /// since the guest did, returns where the journal ended then, once for each `mark`.
  std::optional<Position> approach(const struct stat& status, Position mark);

  /// Until `leave`, the file may get any time from now, and grow to `largest`. The identity of one
  /// that is being created is the empty one.
  void enter(world::Identity identity, std::int64_t largest);
  void leave(const struct stat& status, Position end);
  void leave_creation();

  /// Another file may get its inode.
  void disown(world::Identity identity);
  void forget_before(Position position);

  struct Print;

 private:
  struct Slot {
    std::uint64_t index = 0;
    std::optional<world::Stamp> stamp;  ///< Unset while it cannot be relied on.
    Position end = 0;
    Position reported = 0;
  };

  Slot& slot_of(world::Identity identity);
  void store(std::uint64_t index, Print print);

  Path path_;
  Fd table_;
  std::map<world::Identity, Slot> slots_;
  std::vector<std::uint64_t> free_;
  std::uint64_t last_index_ = 0;
};

/// What an earlier run's Footprints say.
class Tracks {
 public:
  explicit Tracks(const ChangeLog& log);

  /// Whether this is a regular file that someone else has changed after the guest.
  bool foreign(const std::string& path) const;

  /// Call it before changing the files. Only the journal's time of last activity counts from then.
  void erase() const;

 private:
  struct Entered {
    ino_t inode = 0;
    std::int64_t largest = 0;
    Duration until{};
  };

  Path path_;
  Duration last_activity_;
  std::optional<Duration> since_;  ///< Set if the table is complete from then on.
  std::set<world::Stamp> stamps_;
  std::vector<Entered> entered_;
};

}  // namespace twinvm::durable
