#include "tools/campaign/crew.h"

namespace twinvm::campaign {

Crew::Crew(unsigned jobs, BenchMaker make_bench) : make_bench_(std::move(make_bench)) {
  threads_.resize(jobs);
}

Crew::~Crew() {
  const std::scoped_lock lock{mutex_};
  closing_ = true;
  changed_.notify_all();
}

void Crew::give(const std::vector<std::uint64_t>& numbers) {
  const std::scoped_lock lock{mutex_};
  queue_.insert(queue_.end(), numbers.begin(), numbers.end());
  for (unsigned job = 0; job < std::min(threads_.size(), queue_.size()); ++job) {
    if (!threads_[job].joinable()) threads_[job] = std::jthread{[this, job] { work(job); }};
  }
  changed_.notify_all();
}

void Crew::cancel() {
  const std::scoped_lock lock{mutex_};
  queue_.clear();
}

Crew::Harvest Crew::collect(Duration patience) {
  std::unique_lock lock{mutex_};
  const bool finished =
      changed_.wait_for(lock, patience, [&] { return queue_.empty() && busy_ == 0; });
  return {std::exchange(rows_, {}), finished, failure_};
}

void Crew::work(unsigned job) {
  Bench bench;
  std::unique_lock lock{mutex_};
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (closing_) return;
    const std::uint64_t number = queue_.front();
    queue_.pop_front();
    ++busy_;
    lock.unlock();
    try {
      if (!bench) bench = make_bench_(job);
      Row row = bench(number);
      lock.lock();
      rows_.push_back(std::move(row));
    } catch (...) {
      if (!lock) lock.lock();
      if (!failure_) failure_ = std::current_exception();
      queue_.clear();
    }
    if (--busy_ == 0 && queue_.empty()) changed_.notify_all();
  }
}

}  // namespace twinvm::campaign
