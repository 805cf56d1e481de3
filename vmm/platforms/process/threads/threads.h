#pragma once

#include <map>

#include "platforms/process/threads/scheduler.h"

namespace twinvm::process {

/// The threads of one process.
class Threads {
 public:
  Threads(Process& process, Scheduler& scheduler) : process_(process), scheduler_(scheduler) {}

  /// Oldest first.
  std::map<int, Thread>& all() { return threads_; }
  const std::map<int, Thread>& all() const { return threads_; }
  Thread& first() { return threads_.begin()->second; }

  /// Null if there is none, or if it has ended.
  Thread* find(int id) {
    const auto found = threads_.find(id);
    return found == threads_.end() || found->second.ended ? nullptr : &found->second;
  }

  /// Adds a thread that can run.
  Thread& add(Thread thread) {
    thread.process = &process_;
    const int id = thread.id;
    Thread& added = threads_[id] = std::move(thread);
    scheduler_.enrol(added);
    scheduler_.make_runnable(added);
    return added;
  }

  void remove(Thread& thread) {
    scheduler_.remove(thread);
    threads_.erase(int{thread.id});
  }

  /// Changes the id of the only thread, which is in a call.
  void rename(Thread& thread, int id) {
    auto node = threads_.extract(thread.id);
    node.key() = id;
    threads_.insert(std::move(node));
    scheduler_.rename(thread, id);
  }

  void serialize(auto& archive) {
    archive(threads_);
    until(1, archive, scheduler_);
  }

 private:
  Process& process_;
  Scheduler& scheduler_;
  std::map<int, Thread> threads_;
};

}  // namespace twinvm::process
