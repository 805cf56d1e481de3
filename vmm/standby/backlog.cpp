#include "standby/backlog.h"

namespace twinvm::standby {
namespace {

// These bound a standby's memory, and the work that it has left to do at a takeover.
constexpr std::size_t kMostBytesBehind = 16 * kMiB;
constexpr Duration kMostWorkBehind = 400ms;

}  // namespace

void Backlog::add(Record step) {
  const Lock lock{mutex_};
  bytes_ += step.size();
  work_ += step.leader_time;
  longest_ = std::max(longest_, step.leader_time);
  steps_.push_back(std::move(step));
  if (std::exchange(wanted_, false)) changed_.notify_all();
}

bool Backlog::await_room(bool empty) {
  Lock lock{mutex_};
  changed_.wait(lock, [&] { return ended_ || (empty ? wanted_ : has_room()); });
  return !ended_;
}

/// A step can only be begun when the primary has finished it, so even a quick standby lags by the
/// longest.
bool Backlog::has_room() const {
  return bytes_ <= kMostBytesBehind && work_ <= kMostWorkBehind + longest_;
}

void Backlog::end(std::exception_ptr reason) {
  const Lock lock{mutex_};
  if (!std::exchange(ended_, true)) reason_ = std::move(reason);
  changed_.notify_all();
}

void Backlog::cut(std::exception_ptr reason) {
  const Lock lock{mutex_};
  steps_.clear();
  bytes_ = 0;
  work_ = {};
  ended_ = true;
  reason_ = std::move(reason);
  changed_.notify_all();
}

void Backlog::reopen() {
  const Lock lock{mutex_};
  try {
    if (reason_) std::rethrow_exception(reason_);
  } catch (const Broken&) {
    reason_ = nullptr;
    ended_ = wanted_ = false;
  }
}

std::optional<Record> Backlog::take(Instant until) {
  Lock lock{mutex_};
  if (steps_.empty()) longest_ = {};
  if (steps_.empty() && !std::exchange(wanted_, true)) changed_.notify_all();
  changed_.wait_until(lock, until, [this] { return ended_ || !steps_.empty(); });
  if (steps_.empty()) {
    if (reason_) std::rethrow_exception(reason_);
    if (!ended_ || std::exchange(run_out_, true)) return std::nullopt;
    lock.unlock();
    on_running_out();
    return std::nullopt;
  }
  const bool was_full = !has_room();
  Record step = std::move(steps_.front());
  steps_.pop_front();
  bytes_ -= step.size();
  work_ -= step.leader_time;
  if (was_full) changed_.notify_all();
  return step;
}

bool Backlog::has_run_out() const {
  const Lock lock{mutex_};
  return run_out_;
}

}  // namespace twinvm::standby
