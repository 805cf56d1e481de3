#include "engine/lockstep/log.h"

#include <immintrin.h>

#include <utility>

namespace twinvm {

bool Log::await(Lock& lock, Instant until, auto&& ready) {
  constexpr Duration kSpin = 300us;
  if (ready()) return true;
  const Instant spin_until = spin_ ? std::min(until, Clock::now() + kSpin) : Instant{};
  do {
    check();
    if (Clock::now() >= until) return false;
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
  return true;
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
  Record& published = records_.emplace_back(std::move(record));
  changed(lock);
  return published;
}

void Log::answer(Record& effect, Reply reply) {
  Lock lock{mutex_};
  std::get<Record::Call>(effect.body).set_reply(std::move(reply));
  changed(lock);
}

void Log::await_room() {
  check();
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

Record* Log::peek(Instant until) {
  check();
  Lock lock{mutex_};
  await(lock, until, [this] { return matched_ < end() || std::exchange(interrupted_, false); });
  return matched_ < end() ? &records_[matched_ - first_] : nullptr;
}

void Log::match() {
  Lock lock{mutex_};
  Record& record = records_[matched_++ - first_];
  record.confirmed = true;
  unmatched_bytes_ -= unmatched_sizes_.front();
  unmatched_sizes_.pop_front();
  if (std::holds_alternative<Record::Checkpoint>(record.body)) staged_sizes_.pop_front();
  changed(lock);
}

void Log::unmatch(std::uint64_t position) {
  const Lock lock{mutex_};
  while (matched_ > position) {
    unmatched_bytes_ += unmatched_sizes_.emplace_front(records_[--matched_ - first_].size());
  }
}

const Record* Log::at(std::uint64_t position) {
  const Lock lock{mutex_};
  return position < end() ? &records_[position - first_] : nullptr;
}

const Reply& Log::await_reply(const Record& effect) {
  const auto& call = std::get<Record::Call>(effect.body);
  {
    Lock lock{mutex_};
    await(lock, kNever, [&] { return call.reply.has_value(); });
  }
  return call.verified_reply();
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

void Log::forget_before(std::uint64_t position, Chronicle* chronicle) {
  Lock lock{mutex_};
  for (; first_ < position; ++first_) {
    if (chronicle != nullptr) {
      const Record& record = records_.front();
      lock.unlock();
      chronicle->append(record);
      lock.lock();
    }
    records_.pop_front();
  }
}

void Log::interrupt() {
  Lock lock{mutex_};
  interrupted_ = true;
  changed(lock);
}

void Log::halt() {
  Lock lock{mutex_};
  halted_ = true;
  changed(lock);
}

void Log::rewind(std::uint64_t position, Script& script) {
  const Lock lock{mutex_};
  for (; end() > position; records_.pop_back()) {
    Record& record = records_.back();
    if (auto* checkpoint = std::get_if<Record::Checkpoint>(&record.body))
      checkpoint->staged.reset();
    if (record.confirmed || record.given) script.push_front(std::move(record));
  }
  matched_ = position;
  unmatched_sizes_.clear();
  unmatched_bytes_ = 0;
  staged_sizes_.clear();
  halted_ = false;
}

}  // namespace twinvm
