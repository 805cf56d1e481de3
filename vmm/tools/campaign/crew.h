#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "tools/campaign/row.h"

namespace twinvm::campaign {

/// Runs one experiment, by its number.
using Bench = std::function<Row(std::uint64_t)>;

/// Threads that each have a Bench, and take numbers from one queue.
class Crew {
 public:
  /// Called on the thread of each job that gets work, with the job's index.
  using BenchMaker = std::function<Bench(unsigned)>;

  Crew(unsigned jobs, BenchMaker make_bench);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  void give(const std::vector<std::uint64_t>& numbers);

  /// Forgets the numbers that no job has begun.
  void cancel();

  struct Harvest {
    std::vector<Row> rows;
    bool finished = false;  ///< No work is left.
    /// What a job threw first. It cancels the rest.
    std::exception_ptr failure;
  };

  /// Waits until no work is left, but no longer than `patience`.
  Harvest collect(Duration patience);

 private:
  void work(unsigned job);

  BenchMaker make_bench_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::uint64_t> queue_;
  unsigned busy_ = 0;
  bool closing_ = false;
  std::vector<Row> rows_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace twinvm::campaign
