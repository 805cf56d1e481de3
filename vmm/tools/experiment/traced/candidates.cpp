// What a program could protect. Each candidate gets a sample of its own, however small it is, and
// only from among the faults that something reads.

#include <algorithm>
#include <climits>

#include "tools/experiment/traced/live_memory.h"

namespace twinvm::experiment {
namespace {

/// Draws from a stream of intervals with no end known, each in proportion to its faults.
struct Reservoir {
  const Thing* thing = nullptr;
  std::uint64_t bytes = 0;
  double faults = 0;
  std::vector<LiveBit> samples;
  /// A heap, with the least first: the total at which each sample is next replaced.
  std::vector<std::pair<double, std::size_t>> replaced_at;
};

class Reservoirs final : public LiveMemory {
 public:
  Reservoirs(Tracker& tracker, std::span<const Stratum> strata, inject::Random random)
      : LiveMemory(tracker, strata), random_(random) {}

  std::vector<Reservoir> all;  ///< As they were first read.

 private:
  void take(const Interval& interval) override {
    Reservoir& reservoir = reservoir_of(*interval.holder.thing);
    reservoir.bytes = std::max(reservoir.bytes, interval.holder.range.size());
    reservoir.faults +=
        static_cast<double>(static_cast<std::int64_t>(interval.size * CHAR_BIT * interval.length));
    if (reservoir.replaced_at.front().first < reservoir.faults) replace(reservoir, interval);
  }

  Reservoir& reservoir_of(const Thing& thing) {
    if (thing.index >= numbers_.size()) numbers_.resize(thing.index + 1);
    if (numbers_[thing.index] != 0) return all[numbers_[thing.index] - 1];
    Reservoir& added = all.emplace_back(Reservoir{&thing});
    numbers_[thing.index] = all.size();
    added.samples.resize(Candidate::kSamples);
    for (std::size_t sample = 0; sample < Candidate::kSamples; ++sample)
      added.replaced_at.emplace_back(0, sample);
    return added;
  }

  void replace(Reservoir& reservoir, const Interval& interval) {
    constexpr double kUnit = 0x1p-64;
    auto& queue = reservoir.replaced_at;
    const LiveBit first = live_bit(interval, 0);
    while (queue.front().first < reservoir.faults) {
      std::ranges::pop_heap(queue, std::greater{});
      const std::uint64_t bit = random_() % (interval.size * CHAR_BIT);
      LiveBit& sample = reservoir.samples[queue.back().second] = first;
      sample.address += bit / CHAR_BIT;
      sample.place += bit / CHAR_BIT;
      sample.bit = bit % CHAR_BIT;
      // A sample lasts until the total has grown by a factor of x with a chance of 1 / x.
      queue.back().first = reservoir.faults / (static_cast<double>(random_() | 1) * kUnit);
      std::ranges::push_heap(queue, std::greater{});
    }
  }

  inject::Random random_;
  std::vector<std::size_t> numbers_;  ///< By thing, one more than its index in `all`.
};

}  // namespace

std::vector<Candidate> TracedSampler::candidates() {
  if (candidates_) return *candidates_;
  candidates_.emplace();
  if (model.fault != "single" || std::ranges::none_of(strata, &Stratum::is_memory)) return {};
  Tracker tracker = make_tracker();
  Reservoirs reservoirs{tracker, strata, random_for(Candidate::kFirstNumber)};
  tracker.run(reservoirs, [](Tracer& tracer) { tracer.run_to(UINT64_MAX); });
  for (Reservoir& reservoir : reservoirs.all) {
    const Thing& thing = *reservoir.thing;
    candidates_->push_back(
        {thing.name, thing.kind, thing.source, reservoir.bytes, reservoir.faults});
    samples_.push_back(std::move(reservoir.samples));
  }
  return *candidates_;
}

Experiment TracedSampler::plan_candidate(std::uint64_t number) {
  if (!candidates_) candidates();
  const std::uint64_t index = number - Candidate::kFirstNumber;
  inject::Random random = random_for(number);
  Experiment experiment =
      blank(number, std::ranges::find_if(strata, &Stratum::is_memory) - strata.begin(), random,
            {.reliable = false});
  set_live_bit(experiment,
               samples_.at(index / Candidate::kSamples).at(index % Candidate::kSamples));
  return experiment;
}

}  // namespace twinvm::experiment
