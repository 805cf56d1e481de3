#pragma once

#include <deque>
#include <map>

#include "platforms/process/threads/thread.h"

namespace twinvm::process {

/// A process's threads, and which processor runs which.
///
/// A thread that can run is given a free processor, or else queues for one, behind those of at
/// least its real-time priority. Its registers move only
/// in `load` and `unload`, which the platform may use only on the processor that it was given.
class Threads {
 public:
  explicit Threads(Processors& cpus) : cpus_(cpus), seats_(cpus.count()) {}

  /// Oldest first.
  std::map<int, Thread>& all() { return threads_; }
  const std::map<int, Thread>& all() const { return threads_; }
  Thread& first() { return threads_.begin()->second; }

  /// Null if there is none, or if it has ended.
  Thread* find(int id);
  Thread* on(unsigned cpu);
  const Thread* on(unsigned cpu) const;

  /// Wherever they are.
  cpu::Registers& regs(Thread& thread);
  Context context(const Thread& thread) const;

  /// Adds a thread that can run.
  Thread& add(Thread thread);
  void remove(Thread& thread);

  /// Changes the id of the only thread.
  void rename(Thread& thread, int id);

  void load(Thread& thread);
  void unload(Thread& thread);

  void make_runnable(Thread& thread);
  void suspend(Thread& thread);

  // ---- Time slices

  bool contended() const { return !queue_.empty(); }

  /// Every thread that has a processor now is to pass it on.
  void end_slices();

  /// Whether the thread that has this processor must leave it now.
  bool slice_over(unsigned cpu) const;
  void yield(Thread& thread);

  /// Heeds a change in its Scheduling. If it has a processor, `slice_over` may turn true.
  void reschedule(Thread& thread);

  /// Those that have a processor.
  std::vector<int> seated() const;

  void serialize(auto& archive) { archive(threads_, seats_, queue_); }

 private:
  struct Seat {
    std::optional<int> thread;
    bool slice_over = false;

    void serialize(auto& archive) { archive(thread, slice_over); }
  };

  /// The first in the queue that may run there.
  std::deque<int>::const_iterator next_for(unsigned cpu) const;
  void vacate(Thread& thread);
  void fill_seats();

  Processors& cpus_;
  std::map<int, Thread> threads_;
  std::vector<Seat> seats_;
  std::deque<int> queue_;
};

}  // namespace twinvm::process
