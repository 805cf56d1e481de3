#pragma once

#include <deque>
#include <map>

#include "platforms/process/threads/thread.h"
#include "platforms/process/threads/waits.h"

namespace twinvm::process {

/// Which processor runs which thread, of whichever process.
///
/// A thread that can run is given a free processor, or else queues for one, behind those of at
/// least its real-time priority. Its registers move only
/// in `load` and `unload`, which the platform may use only on the processor that it was given.
class Scheduler {
 public:
  explicit Scheduler(Processors& cpus) : cpus_(cpus), seats_(cpus.count()) {}

  std::size_t count() const { return threads_.size(); }
  /// Null if there is none.
  Thread* enrolled(int id) const;
  /// Null if there is none, or if it has ended.
  Thread* find(int id) const;
  Thread* on(unsigned cpu) const;

  /// Wherever they are.
  cpu::Registers& regs(Thread& thread);
  Context context(const Thread& thread) const;

  /// These are for Threads. `enrol` only says where a thread is kept.
  void enrol(Thread& thread);
  void remove(Thread& thread);
  void rename(Thread& thread, int id);
  /// Before state is read, and threads are enrolled anew.
  void forget_threads();

  void load(Thread& thread);
  void unload(Thread& thread);

  void make_runnable(Thread& thread);
  void suspend(Thread& thread);

  // ---- Time slices

  /// Whether no thread can run.
  bool idle() const { return seated().empty() && !waits.any_yielded(); }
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

  void serialize(auto& archive) {
    archive(seats_, queue_);
    since(2, archive, waits);
  }

  Waits waits;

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
  std::map<int, Thread*> threads_;
  std::vector<Seat> seats_;
  std::deque<int> queue_;
};

}  // namespace twinvm::process
