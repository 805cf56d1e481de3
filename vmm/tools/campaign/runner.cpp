#include "tools/campaign/runner.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "base/units.h"
#include "tools/campaign/progress.h"
#include "tools/campaign/tally.h"

namespace twinvm::campaign {
namespace {

/// Experiments in a round of one shard. Longer rounds would move less between points, but overshoot
/// a margin by more, and leave a more lopsided sample when they are cut short.
constexpr std::uint64_t kRound = 500;

/// A kill loses no more work than this.
constexpr Duration kCommitInterval = 250ms;

/// How many experiments a goal takes at most. A share of one half is the least certain.
std::uint64_t upper_limit(const Goal& goal, std::size_t targets) {
  std::uint64_t limit = goal.experiments.value_or(INT64_MAX);
  if (!goal.margin) return limit;
  std::uint64_t enough = kRound;
  while (enough < limit && wilson(enough / targets / 2, enough / targets).margin() > *goal.margin) {
    enough += kRound;
  }
  return std::min(limit, enough);
}

class Runner {
 public:
  Runner(Store& store, const Goal& goal, const Workshop& workshop, const std::atomic<bool>& stop)
      : store_(store),
        goal_(goal),
        workshop_(workshop),
        stop_(stop),
        limit_(upper_limit(goal, workshop.targets)),
        done_(count_done()),
        progress_(std::string{name_of(goal.mode)}, done_, count_own()),
        crew_(workshop.jobs, workshop.make_bench) {}

  bool run() {
    const std::uint64_t round = kRound * goal_.shard.count;
    for (std::uint64_t first = 0; first < limit_; first += round) {
      const std::uint64_t end = std::min(first + round, limit_);
      if (!complete(missing(first, end))) return false;
      if (goal_.margin && reaches_margin(first, end)) break;
    }
    return true;
  }

 private:
  bool is_own(std::uint64_t number) const { return goal_.shard.has(number, workshop_.targets); }

  std::uint64_t count_own() const {
    std::uint64_t count = limit_ / goal_.shard.count;
    for (std::uint64_t number = count * goal_.shard.count; number < limit_; ++number) {
      count += is_own(number) ? 1 : 0;
    }
    return count;
  }

  std::uint64_t count_done() const {
    std::uint64_t count = 0;
    store_.each_row(
        goal_.mode, [&](const Row& row) { count += is_own(row.result.number) ? 1 : 0; }, 0, limit_);
    return count;
  }

  /// In the order of their points.
  std::vector<std::uint64_t> missing(std::uint64_t first, std::uint64_t end) const {
    std::set<std::uint64_t> there;
    store_.each_row(
        goal_.mode, [&](const Row& row) { there.insert(row.result.number); }, first, end);
    std::multimap<std::size_t, std::uint64_t> by_point;
    for (std::uint64_t number = first; number < end; ++number) {
      if (is_own(number) && !there.contains(number)) {
        by_point.emplace(workshop_.point_of(number), number);
      }
    }
    std::vector<std::uint64_t> numbers;
    for (const auto& [point, number] : by_point) numbers.push_back(number);
    return numbers;
  }

  bool complete(const std::vector<std::uint64_t>& numbers) {
    if (stop_) return false;
    crew_.give(numbers);
    Crew::Harvest harvest;
    while (!harvest.finished) {
      if (stop_) crew_.cancel();
      harvest = crew_.collect(kCommitInterval);
      store_.add(harvest.rows);
      progress_.show(done_ += harvest.rows.size());
    }
    // Ctrl-C reaches a judge too, and fails its experiment.
    if (harvest.failure && !stop_) std::rethrow_exception(harvest.failure);
    return !stop_;
  }

  /// Takes in the round that has just ended.
  bool reaches_margin(std::uint64_t first, std::uint64_t end) {
    store_.each_row(
        goal_.mode, [&](const Row& row) { strata_[row.result.target].add(row.result.verdict); },
        first, end);
    return strata_.size() == workshop_.targets &&
           std::ranges::all_of(strata_, [&](const auto& stratum) {
             return stratum.second.margin() <= *goal_.margin;
           });
  }

  Store& store_;
  const Goal& goal_;
  const Workshop& workshop_;
  const std::atomic<bool>& stop_;
  std::uint64_t limit_;
  std::uint64_t done_;
  std::map<std::string, Tally> strata_;
  Progress progress_;
  Crew crew_;
};

}  // namespace

bool Shard::has(std::uint64_t number, std::size_t targets) const {
  return (number + number / std::lcm(count, targets)) % count == index;
}

Shard parse_shard(std::string_view text) {
  constexpr std::uint64_t kMostShards = 100'000;
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) fail("'{}' is not a shard such as 0/4", text);
  const std::uint64_t index = parse_number(trim(text.substr(0, slash)));
  const std::uint64_t count = parse_number(trim(text.substr(slash + 1)));
  if (count == 0 || count > kMostShards || index > count) {
    fail("'{}' is not a shard: in I/N, N can be 1 to {}, and I 0 to N", text, kMostShards);
  }
  return {index % count, count};
}

double parse_margin(std::string_view text) {
  constexpr double kLeast = 0.0001;
  constexpr double kMost = 0.5;
  text = trim(text);
  double margin = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), margin);
  const std::string_view unit = trim(text.substr(rest - text.data()));
  if (unit == "%") margin /= 100;
  const bool in_range = margin >= kLeast && margin < kMost;
  if (error == std::errc{} && (unit.empty() || unit == "%") && in_range) return margin;
  fail("'{}' is not a margin such as 1% or 0.01; it can be from 0.01% to below 50%", text);
}

bool run_experiments(Store& store, const Goal& goal, const Workshop& workshop,
                     const std::atomic<bool>& stop) {
  return Runner{store, goal, workshop, stop}.run();
}

std::vector<unsigned> cores_of_job(const std::vector<unsigned>& cores, Mode mode, unsigned job,
                                   unsigned jobs) {
  const unsigned each = std::clamp<unsigned>(cores.size() / jobs, 1, cores_wanted(mode));
  std::vector<unsigned> own;
  for (unsigned i = 0; i < each; ++i) own.push_back(cores[(job * each + i) % cores.size()]);
  return own;
}

}  // namespace twinvm::campaign
