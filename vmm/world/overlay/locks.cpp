#include "world/overlay/locks.h"

#include <cerrno>
#include <utility>

namespace twinvm::world {
namespace {

bool overlap(const Locks::Lock& a, const Locks::Lock& b) {
  return a.start < b.end && b.start < a.end;
}

}  // namespace

std::optional<Locks::Lock> Locks::conflict(const Lock& wanted) const {
  for (const Lock& held : held_) {
    if (held.owner != wanted.owner && overlap(held, wanted) &&
        (held.exclusive || wanted.exclusive)) {
      return held;
    }
  }
  return std::nullopt;
}

int Locks::measure(Lock& lock, const struct flock& given, std::int64_t whence) {
  if (__builtin_add_overflow(whence, given.l_start, &lock.start) ||
      (given.l_len != 0 && __builtin_add_overflow(lock.start, given.l_len, &lock.end))) {
    return EOVERFLOW;
  }
  if (given.l_len < 0) std::swap(lock.start, lock.end);
  return lock.start < 0 ? EINVAL : 0;
}

void Locks::take(const Lock& lock) {
  release(lock);
  held_.push_back(lock);
}

void Locks::release(const Lock& range) {
  for (const Lock& held : std::exchange(held_, {})) {
    if (held.owner != range.owner || !overlap(held, range)) {
      held_.push_back(held);
      continue;
    }
    if (held.start < range.start)
      held_.push_back({held.owner, held.exclusive, held.start, range.start});
    if (range.end < held.end) held_.push_back({held.owner, held.exclusive, range.end, held.end});
  }
}

}  // namespace twinvm::world
