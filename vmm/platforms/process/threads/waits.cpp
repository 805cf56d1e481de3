#include "platforms/process/threads/waits.h"

#include "platforms/process/process.h"

namespace twinvm::process {

void Waits::add(Thread& thread) {
  if (!thread.wait) return;
  if (thread.futex) by_word_[thread.futex->word][thread.futex->ticket] = &thread;
  if (thread.futex && thread.futex->bits == FutexWait::kForLock) for_locks_.insert(thread.id);
  if (thread.process->life.stopped) return;

  const Wakeup& until = thread.wait->until;
  if (until.deadline != kNever) deadlines_.emplace(until.deadline, thread.id);
  if (!until.interests.empty()) with_handles_[thread.id] = &until;
  for (const ObjectId object : thread.wait->objects) by_object_.emplace(object, thread.id);
  if (thread.yielded) yielded_.insert(thread.id);
}

void Waits::remove(const Thread& thread) {
  if (!thread.wait) return;
  if (const auto word = thread.futex ? by_word_.find(thread.futex->word) : by_word_.end();
      word != by_word_.end()) {
    word->second.erase(thread.futex.value().ticket);
    if (word->second.empty()) by_word_.erase(word);
  }
  for (std::set<int>* each : {&due_, &for_locks_, &yielded_}) each->erase(thread.id);
  deadlines_.erase({thread.wait->until.deadline, thread.id});
  with_handles_.erase(thread.id);
  for (const ObjectId object : thread.wait->objects) by_object_.erase({object, thread.id});
}

void Waits::notify(ObjectId object) {
  for (auto next = by_object_.lower_bound({object, 0});
       next != by_object_.end() && next->first == object; ++next) {
    due_.insert(next->second);
  }
}

std::set<int> Waits::take_due(std::optional<Instant> now) {
  std::set<int> due = std::exchange(due_, {});
  if (!now) return due;
  for (auto next = deadlines_.begin(); next != deadlines_.end() && next->first <= *now; ++next) {
    due.insert(next->second);
  }
  for (const auto& [id, until] : with_handles_) due.insert(id);
  return due;
}

Wakeup Waits::wakeup() const {
  Wakeup next;
  if (!deadlines_.empty()) next.deadline = deadlines_.begin()->first;
  if (!due_.empty()) next.deadline = {};
  for (const auto& [id, until] : with_handles_) {
    std::ranges::copy(until->interests, std::back_inserter(next.interests));
  }
  return next;
}

const std::map<std::uint64_t, Thread*>& Waits::at_word(const WordId& word) const {
  static const std::map<std::uint64_t, Thread*> kNobody;
  const auto found = by_word_.find(word);
  return found == by_word_.end() ? kNobody : found->second;
}

}  // namespace twinvm::process
