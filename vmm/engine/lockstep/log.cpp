#include "engine/lockstep/log.h"

#include <immintrin.h>

namespace twinvm {

void Log::await(Lock& lock, Instant until, auto&& ready) {
  constexpr Duration kSpin = 300us;
  if (ready()) return;
  const Instant spin_until = spin_ ? std::min(until, Clock::now() + kSpin) : Instant{};
  do {
    phases_.check();
    if (Clock::now() >= until) return;
    if (Clock::now() < spin_until) {
      const std::uint64_t seen = changes_;
      lock.unlock();
      while (changes_ == seen && Clock::now() < spin_until) _mm_pause();
      lock.lock();
    } else if (until == kNever) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, until);
    }
  } while (!ready());
}

void Log::changed(Lock& lock) {
  lock.unlock();
  ++changes_;
  changed_.notify_all();
}

Record& Log::publish(Record record) {
  Lock lock{mutex_};
  unmatched_bytes_ += unmatched_sizes_.emplace_back(record.size());
  if (const auto* checkpoint = std::get_if<Record::Checkpoint>(&record.body)) {
    staged_sizes_.push_back(checkpoint->staged->pages.size() * kPageSize);
  }
  waypoint_.reset();
  Record& published = records_.emplace_back(std::move(record));
  changed(lock);
  return published;
}

void Log::post(Waypoint waypoint) {
  Lock lock{mutex_};
  waypoint_ = std::move(waypoint);
  interrupted_.at(static_cast<std::size_t>(Role::follower)) = true;
  changed(lock);
}

void Log::await_room() {
  phases_.check();
  Lock lock{mutex_};
  await(lock, kNever, [this] { return unmatched_bytes_ <= kMostUnmatchedBytes; });
}

void Log::await_room_to_stage() {
  Lock lock{mutex_};
  await(lock, kNever, [this] {
    return staged_sizes_.empty() ||
           (staged_sizes_.size() == 1 && staged_sizes_.front() <= kMostStagedBytes);
  });
}

void Log::await_all_matched() {
  Lock lock{mutex_};
  await(lock, kNever, [this] { return matched_ == end(); });
}

Record* Log::peek(Role reader, std::uint64_t position, Instant until) {
  phases_.check();
  Lock lock{mutex_};
  const auto readable = [&] { return position < (reader == checker_ ? end() : matched()); };
  bool& interrupted = interrupted_.at(static_cast<std::size_t>(reader));
  await(lock, until, [&] { return readable() || std::exchange(interrupted, false); });
  return readable() ? &records_[position - first_] : nullptr;
}

std::optional<Waypoint> Log::take_waypoint(std::uint64_t position) {
  const Lock lock{mutex_};
  return position == end() ? std::exchange(waypoint_, std::nullopt) : std::nullopt;
}

void Log::match() {
  Lock lock{mutex_};
  Record& record = records_[matched_++ - first_];
  record.confirmed = true;
  unmatched_bytes_ -= unmatched_sizes_.front();
  unmatched_sizes_.pop_front();
  if (record.is_checkpoint()) staged_sizes_.pop_front();
  changed(lock);
}

void Log::set_readers(Role checker, std::uint64_t witness) {
  Lock lock{mutex_};
  checker_ = checker;
  witness_ = witness;
  changed(lock);
}

void Log::move_witness(std::uint64_t position) {
  Lock lock{mutex_};
  if (witness_ != kNowhere) witness_ = position;
  changed(lock);
}

std::uint64_t Log::await_witness(std::uint64_t position) {
  Lock lock{mutex_};
  await(lock, kNever, [&] { return witness_ >= position; });
  return witness_;
}

std::uint64_t Log::history_horizon() {
  const Lock lock{mutex_};
  std::uint64_t position = matched_;
  for (std::size_t bytes = 0; position > first_; --position) {
    bytes += records_[position - 1 - first_].size();
    if (bytes > kMostHistoryBytes) break;
  }
  return position;
}

void Log::forget_before(std::uint64_t position, Historian* historian) {
  Lock lock{mutex_};
  for (; first_ < position; ++first_) {
    if (historian != nullptr) {
      const Record& record = records_.front();
      lock.unlock();
      historian->append(record);
      lock.lock();
    }
    records_.pop_front();
  }
}

void Log::interrupt() {
  Lock lock{mutex_};
  interrupted_.fill(true);
  changed(lock);
}

Record* Log::at(std::uint64_t position) {
  const Lock lock{mutex_};
  return position < end() ? &records_[position - first_] : nullptr;
}

void Log::rewind(std::uint64_t position, Script& script) {
  const Lock lock{mutex_};
  for (; end() > position; records_.pop_back()) {
    Record& record = records_.back();
    if (record.is_checkpoint()) std::get<Record::Checkpoint>(record.body).staged.reset();
    if (record.confirmed || record.given) script.push_front(std::move(record));
  }
  matched_ = position;
  waypoint_.reset();
  unmatched_sizes_.clear();
  unmatched_bytes_ = 0;
  staged_sizes_.clear();
}

}  // namespace twinvm
