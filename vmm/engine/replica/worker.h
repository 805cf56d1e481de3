#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "backends/cpu/alarm.h"
#include "base/cores.h"

namespace twinvm {

/// A thread that runs processors. It outlives rollbacks and switches, because some kernels take
/// many milliseconds to move a processor to another thread.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Starts a job, once the one before it has ended.
  [[nodiscard]] std::future<void> start(std::function<void()> job);

  /// Binds the thread to a host core, or lets it use any that the process may.
  void pin(std::optional<unsigned> core) { seat_->assign(core); }

  cpu::Alarm& alarm() { return *alarm_; }
  pthread_t thread() { return thread_.native_handle(); }

 private:
  void serve();
  void close();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::packaged_task<void()> job_;
  bool closing_ = false;
  std::optional<cpu::Alarm> alarm_;
  Seat* seat_ = nullptr;
  std::thread thread_;
};

/// Waits for every job, and only then throws what the first of them threw.
void join(std::span<std::future<void>> jobs);

}  // namespace twinvm
