#pragma once

#include <algorithm>

#include "base/clock.h"
#include "platforms/process/call.h"
#include "platforms/process/memory/file_id.h"

namespace twinvm::process {

/// Which calls a process has been making often enough for Shortcuts.
struct Habits {
  /// Rises with each call that a shortcut would have saved, and falls when one is of no use.
  struct Heat {
    static constexpr int kHot = 32;

    int level = 0;

    bool is_hot() const { return level >= kHot; }
    void add(int amount) { level = std::clamp(level + amount, 0, 2 * kHot); }
    /// There can be no shortcut as things stand, and it takes long to find that out again.
    void give_up() { level = -32 * kHot; }
    /// Counts a call.
    void rise() { level = std::min(level + 1, 2 * kHot); }
    void serialize(auto& archive) { archive(level); }
  };

  /// Small transfers through one descriptor.
  struct Transfers {
    Heat heat;
    int fd = -1;
    ObjectId description = 0;
    std::optional<FileId> file;  ///< Once it has been found fit.

    void serialize(auto& archive) { archive(heat, fd, description, file); }
  };

  Transfers reads;
  std::int64_t offset = -1;  ///< Where the next would be, if nobody else moves the file's.
  std::uint64_t read_ahead = 0;

  Transfers writes;
  Instant warming_since;
  std::int64_t room = 0;  ///< Bytes that can be queued before the free space is looked at again.

  Heat readings;
  std::uint32_t clocks = 0;  ///< A bit for each that it reads.
  std::uint32_t limit = 0;   ///< Of its last lease.
  Instant last_reading;

  bool traps = false;  ///< A handler might run in the middle of a routine.

  void serialize(auto& archive) {
    archive(reads, offset, read_ahead, writes, warming_since, room, readings, clocks, limit,
            last_reading, traps);
  }
};

}  // namespace twinvm::process
