#include "engine/replica/worker.h"

#include <utility>

namespace twinvm {

Worker::Worker() : thread_([this] { serve(); }) {
  try {
    start([this] {
      alarm_.emplace();
      seat_ = &Seat::of_this_thread();
    }).get();
  } catch (...) {
    close();
    throw;
  }
}

Worker::~Worker() { close(); }

void Worker::close() {
  {
    const std::scoped_lock lock{mutex_};
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::future<void> Worker::start(std::function<void()> job) {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [this] { return !job_.valid(); });
  job_ = std::packaged_task<void()>{std::move(job)};
  changed_.notify_all();
  return job_.get_future();
}

void Worker::serve() {
  for (;;) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return job_.valid() || closing_; });
    if (!job_.valid()) return;
    std::packaged_task<void()> job = std::exchange(job_, {});
    changed_.notify_all();
    lock.unlock();
    job();
  }
}

void join(std::span<std::future<void>> jobs) {
  for (const std::future<void>& job : jobs) job.wait();
  for (std::future<void>& job : jobs) job.get();
}

}  // namespace twinvm
