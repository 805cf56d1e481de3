#include "engine/lockstep/trail.h"

#include <utility>

namespace twinvm {

void Trail::open(std::uint64_t position) {
  end_ = position_ = position;
  dispute_.reset();
  open_ = true;
}

void Trail::close() {
  const Lock lock{mutex_};
  open_ = false;
  changed_.notify_all();
}

void Trail::extend(std::uint64_t end) {
  if (!open_) return;
  const Lock lock{mutex_};
  end_ = end;
  changed_.notify_all();
}

std::uint64_t Trail::await(std::uint64_t position) {
  Lock lock{mutex_};
  changed_.wait(lock, [&] { return !open_ || position_ >= position; });
  return position_;
}

bool Trail::appeal(const Divergence& divergence) {
  const Lock lock{mutex_};
  if (open_) dispute_ = divergence;
  changed_.notify_all();
  return open_;
}

Trail::Next Trail::arrive(std::uint64_t position, Instant until) {
  constexpr Duration kLongestWait = 1h;
  Lock lock{mutex_};
  position_ = position;
  changed_.notify_all();
  changed_.wait_for(lock, std::min(until - Clock::now(), kLongestWait), [this] {
    return !open_ || position_ < end_ || dispute_ || std::exchange(interrupted_, false);
  });
  if (!open_) return Next::leave;
  if (position_ < end_) return Next::step;
  return dispute_ ? Next::vote : Next::nothing_yet;
}

void Trail::interrupt() {
  if (!open_) return;
  const Lock lock{mutex_};
  interrupted_ = true;
  changed_.notify_all();
}

std::optional<Divergence> Trail::leave() {
  close();
  const Lock lock{mutex_};
  position_ = kNowhere;
  return std::exchange(dispute_, std::nullopt);
}

}  // namespace twinvm
