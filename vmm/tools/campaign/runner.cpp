#include "tools/campaign/runner.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/units.h"
#include "tools/campaign/progress.h"
#include "tools/campaign/ranking.h"
#include "tools/campaign/tally.h"

namespace twinvm::campaign {
namespace {

/// Experiments in a round of one shard. Longer rounds would move less between points, but overshoot
/// a margin by more, and leave a more lopsided sample when they are cut short.
constexpr std::uint64_t kRound = 500;

constexpr std::uint64_t kMostRoundsInOne = 32;
/// Preparing can take a pass through the golden run, and what is prepared is kept in memory.
constexpr std::uint64_t kRoundsPrepared = 128;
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

/// Has a Workshop's jobs run experiments, and stores each as it ends.
class Shift {
 public:
  Shift(Store& store, const Workshop& workshop, const std::atomic<bool>& stop, std::string label,
        std::uint64_t done, std::uint64_t total)
      : store_(store),
        workshop_(workshop),
        stop_(stop),
        done_(done),
        progress_(std::move(label), done, total),
        crew_(workshop.jobs, workshop.make_bench) {}

  /// False if it was stopped.
  bool complete(std::vector<std::uint64_t> numbers) {
    if (stop_) return false;
    std::ranges::stable_sort(numbers, {}, workshop_.point_of);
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

 private:
  Store& store_;
  const Workshop& workshop_;
  const std::atomic<bool>& stop_;
  std::uint64_t done_;
  Progress progress_;
  Crew crew_;
};

class Runner {
 public:
  Runner(Store& store, const Goal& goal, const Workshop& workshop, const std::atomic<bool>& stop)
      : store_(store),
        goal_(goal),
        workshop_(workshop),
        limit_(upper_limit(goal, workshop.targets)),
        shift_(store, workshop, stop, std::string{name_of(goal.mode)}, count_done(), count_own()) {}

  bool run() {
    const std::uint64_t least = kRound * goal_.shard.count;
    std::uint64_t prepared = 0;
    for (std::uint64_t first = 0, end = 0; first < limit_; first = end) {
      // At the end of each round, jobs wait for the slowest. So rounds grow, unless a margin is
      // judged.
      const std::uint64_t round =
          goal_.margin ? least : std::clamp(first, least, kMostRoundsInOne * least);
      end = std::min({first + round, limit_, prepared > first ? prepared : limit_});
      std::vector<std::uint64_t> numbers = missing(first, end);
      if (!numbers.empty() && prepared < end) {
        prepared = std::min(first + kRoundsPrepared * least, limit_);
        workshop_.prepare(missing(first, prepared));
      }
      if (!shift_.complete(std::move(numbers))) return false;
      if (goal_.margin && reaches_margin(first, end)) break;
    }
    return true;
  }

 private:
  bool is_own(std::uint64_t number) const { return goal_.shard.has(number, workshop_.targets); }

  std::uint64_t count_own() const {
    std::uint64_t count = limit_ / goal_.shard.count;
    for (std::uint64_t number = count * goal_.shard.count; number < limit_; ++number)
      count += is_own(number) ? 1 : 0;
    return count;
  }

  std::uint64_t count_done() const {
    std::uint64_t count = 0;
    store_.each_row(
        goal_.mode, [&](const Row& row) { count += is_own(row.result.number) ? 1 : 0; }, 0, limit_);
    return count;
  }

  std::vector<std::uint64_t> missing(std::uint64_t first, std::uint64_t end) const {
    std::vector<bool> there(end - first);
    store_.each_row(
        goal_.mode, [&](const Row& row) { there[row.result.number - first] = true; }, first, end);
    std::vector<std::uint64_t> numbers;
    for (std::uint64_t number = first; number < end; ++number) {
      if (is_own(number) && !there[number - first]) numbers.push_back(number);
    }
    return numbers;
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
  std::uint64_t limit_;
  std::map<std::string, Tally> strata_;
  Shift shift_;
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

bool run_samples(Store& store, std::uint64_t most, const Workshop& workshop,
                 const std::atomic<bool>& stop) {
  std::vector<Standing> standings = standings_in(store);
  std::uint64_t done = 0;
  for (const Standing& standing : standings) done += standing.tally.total();
  Shift shift{store, workshop, stop, "ranking", done, most};
  for (;; standings = standings_in(store)) {
    const std::vector<std::uint64_t> numbers = next_samples(standings, most);
    if (numbers.empty()) return true;
    workshop.prepare(numbers);
    if (!shift.complete(numbers)) return false;
  }
}

std::vector<unsigned> cores_of_job(const std::vector<unsigned>& cores, Mode mode, unsigned job,
                                   unsigned jobs) {
  const unsigned each = std::clamp<unsigned>(cores.size() / jobs, 1, cores_wanted(mode));
  std::vector<unsigned> own;
  for (unsigned i = 0; i < each; ++i) own.push_back(cores[(job * each + i) % cores.size()]);
  return own;
}

}  // namespace twinvm::campaign
