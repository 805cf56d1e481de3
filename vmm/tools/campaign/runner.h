#pragma once

#include <atomic>

#include "tools/campaign/crew.h"
#include "tools/campaign/store.h"

namespace twinvm::campaign {

/// One of `count` equal parts of a campaign.
struct Shard {
  std::uint64_t index = 0;
  std::uint64_t count = 1;

  /// Of each `count` numbers in a row, one is this shard's. Which one moves on now and then, or a
  /// shard could get the experiments of just one of the `targets`.
  bool has(std::uint64_t number, std::size_t targets) const;
};

/// "I/N". I may count from 0 or from 1, since it is taken modulo N.
Shard parse_shard(std::string_view text);

/// "0.01" or "1%".
double parse_margin(std::string_view text);

/// Which experiments are wanted.
struct Goal {
  Mode mode = Mode::reliable;
  std::optional<std::uint64_t> experiments;  ///< Those with numbers below this.
  /// Stop sooner, once every share of every target is known this closely.
  std::optional<double> margin;
  Shard shard;
};

/// The engine, as far as the runner knows it.
struct Workshop {
  std::size_t targets = 1;
  /// Is told the numbers that are to come, in ascending order, while no job is working.
  std::function<void(std::span<const std::uint64_t>)> prepare = [](auto /*numbers*/) {};
  /// Jobs are fastest if this ascends.
  std::function<std::size_t(std::uint64_t)> point_of = [](std::uint64_t /*number*/) { return 0; };
  unsigned jobs = 1;
  Crew::BenchMaker make_bench;
};

/// Runs those experiments of a goal that the store lacks, and adds them as they end. The work comes
/// in rounds, and the margin is judged between them, so the set of experiments depends neither on
/// the jobs nor on interruptions. Returns false if `stop` cut it short.
bool run_experiments(Store& store, const Goal& goal, const Workshop& workshop,
                     const std::atomic<bool>& stop);

/// Runs the samples that the store's candidates need to be ranked, until there are `most`. Returns
/// false if `stop` cut it short.
bool run_samples(Store& store, std::uint64_t most, const Workshop& workshop,
                 const std::atomic<bool>& stop);

/// The cores for one of several jobs: two where reliable mode can have them, or else one.
std::vector<unsigned> cores_of_job(const std::vector<unsigned>& cores, Mode mode, unsigned job,
                                   unsigned jobs);

constexpr unsigned cores_wanted(Mode mode) { return mode == Mode::reliable ? 2 : 1; }

}  // namespace twinvm::campaign
