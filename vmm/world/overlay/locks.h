#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace twinvm::world {

/// The advisory locks of one kind on one file.
class Locks {
 public:
  struct Lock {
    const void* owner = nullptr;  ///< An open file, or null for the process.
    bool exclusive = false;
    std::int64_t start = 0;
    std::int64_t end = INT64_MAX;
  };

  std::optional<Lock> conflict(const Lock& wanted) const;

  /// Replaces whatever its owner holds in its range.
  void take(const Lock& lock);
  void release(const Lock& range);

  const std::vector<Lock>& held() const { return held_; }

  /// Sets the range of `lock`, given where the request's `l_whence` is. Returns 0 or an errno.
  static int measure(Lock& lock, const struct flock& given, std::int64_t whence);

 private:
  std::vector<Lock> held_;
};

}  // namespace twinvm::world
