#pragma once

// Op::merge, which writes the bytes that the guest has stored in a mapping and no others.

#include <functional>

#include "world/request.h"

namespace twinvm::world {

/// The result if another process has changed one of those bytes too.
constexpr std::int64_t kMergeConflict = -EBUSY;

struct Merge {
  /// Leaves out what lies beyond the end of the file, since a mapping never makes that longer.
  Merge(const Request& request, std::uint64_t file_size);

  /// Whether the file, which holds `present` here, has changed where the guest has stored.
  bool conflicts_with(ByteView present) const;

  /// Calls `write` with the offset and the bytes of each stored run, from the last to the first.
  /// It returns what pwrite would, or a negated errno.
  std::int64_t apply(ByteView present,
                     const std::function<std::int64_t(std::int64_t, ByteView)>& write) const;

  /// Goes through a mapping where the file allows, so that others see each aligned word whole.
  std::int64_t apply(int fd) const;

  std::int64_t offset;
  ByteView before;
  ByteView after;
};

}  // namespace twinvm::world
