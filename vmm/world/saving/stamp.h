#pragma once

#include <optional>

#include "base/checksum.h"
#include "base/clock.h"
#include "world/file.h"

namespace twinvm::world {

/// Tells whether a file has been changed.
struct Stamp {
  /// For a qcow2 image, which does not shrink again when the guest's writes are undone.
  static constexpr std::int64_t kAnySize = -1;

  std::int64_t size = 0;
  Duration modified{};

  bool operator==(const Stamp&) const = default;
  auto operator<=>(const Stamp&) const = default;
  void serialize(auto& archive) { archive(size, modified); }
};

inline Stamp stamp_of(const struct stat& status) {
  return {status.st_size, to_duration(status.st_mtim)};
}

/// A file that the guest has had open, as it is at a checkpoint.
struct UsedFile {
  Stamp stamp;
  Identity identity;            ///< As the guest knows it.
  std::optional<Checksum> sum;  ///< Of a small one's bytes, or a large one's ends, if readable.
  bool shared = false;          ///< An inherited output, to which others may add.

  void serialize(auto& archive) { archive(stamp, identity, sum, shared); }
};

}  // namespace twinvm::world
