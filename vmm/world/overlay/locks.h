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
    std::uintptr_t owner = 0;  ///< A process id. In the World it is an open file, or 0 for TwinVM.
    bool exclusive = false;
    std::int64_t start = 0;
    std::int64_t end = INT64_MAX;

    void serialize(auto& archive) { archive(owner, exclusive, start, end); }
  };

  std::optional<Lock> conflict(const Lock& wanted) const;

  /// Replaces whatever its owner holds in its range.
  void take(const Lock& lock);
  void release(const Lock& range);

  const std::vector<Lock>& held() const { return held_; }

  /// Sets the range of `lock`, given where the request's `l_whence` is. Returns 0 or an errno.
  static int measure(Lock& lock, const struct flock& given, std::int64_t whence);

  static std::uintptr_t owner_for(const void* open_file) {
    return reinterpret_cast<std::uintptr_t>(open_file);
  }

  void serialize(auto& archive) { archive(held_); }

 private:
  std::vector<Lock> held_;
};

}  // namespace twinvm::world
