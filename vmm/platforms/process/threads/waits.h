#pragma once

#include <map>
#include <set>
#include <vector>

#include "platforms/process/threads/thread.h"

namespace twinvm::process {

/// Finds the waiting threads by what they wait for, so that no step has to look at them all.
class Waits {
 public:
  /// A thread's `wait` and `futex` must not change between the two. One of a stopped process is
  /// found only by its futex.
  void add(Thread& thread);
  void remove(const Thread& thread);

  /// Makes those due that wait for an object.
  void notify(ObjectId object);
  void make_due(const Thread& thread) { due_.insert(thread.id); }
  /// Those that have been made due, and with `now` also those that time or a handle may have.
  std::set<int> take_due(std::optional<Instant> now);

  Wakeup wakeup() const;
  bool any_yielded() const { return !yielded_.empty(); }

  /// Those that wait at a futex, by their tickets.
  const std::map<std::uint64_t, Thread*>& at_word(const WordId& word) const;
  /// Those that wait for a lock with priority inheritance.
  const std::set<int>& for_locks() const { return for_locks_; }

  /// The rest follows from the threads.
  void serialize(auto& archive) { archive(due_); }

 private:
  std::set<int> due_;
  std::set<std::pair<Instant, int>> deadlines_;
  std::map<int, const Wakeup*> with_handles_;
  std::set<std::pair<ObjectId, int>> by_object_;
  std::map<WordId, std::map<std::uint64_t, Thread*>> by_word_;
  std::set<int> for_locks_;
  std::set<int> yielded_;
};

}  // namespace twinvm::process
