#include "replica/worker.h"

#include <sched.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"

namespace twinvm {

Worker::Worker() : thread_([this] { serve(); }) {
  try {
    start([this] { alarm_.emplace(); }).get();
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

void Worker::pin(std::optional<unsigned> core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  if (core) {
    CPU_SET(*core, &cores);
  } else {
    checked(::sched_getaffinity(::getpid(), sizeof cores, &cores), "sched_getaffinity");
  }
  if (const int error = ::pthread_setaffinity_np(thread_.native_handle(), sizeof cores, &cores)) {
    fail("cannot bind a thread to its core: {}", describe_errno(error));
  }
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
