#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/campaign/ranking.h"
#include "tools/campaign/store.h"
#include "tools/campaign/tally.h"

namespace twinvm::campaign {

/// What a fault space is measured in. These cannot be added.
enum class Unit { bit_seconds, requests, result_bits };

constexpr std::string_view name_of(Unit unit) {
  return unit == Unit::bit_seconds ? "bit-seconds"
         : unit == Unit::requests  ? "requests"
                                   : "result-bits";
}

/// The experiments of one target, which are a uniform sample of its fault space, or all of it.
struct Stratum {
  std::string target;
  Unit unit = Unit::bit_seconds;
  double bits = 0;  ///< Of all the replicas that faults were drawn for.
  double seconds = 0;
  Tally tally;

  double space() const { return bits * seconds; }
  Estimate extrapolate(std::uint64_t count) const { return tally.share(count) * space(); }
};

/// The experiments that have something in common, such as a function.
struct Group {
  std::string name;
  Tally tally;
  Estimate failures;  ///< Extrapolated, in the unit of the campaign's first target.
  unsigned rank = 0;  ///< As from `ranks_of`.
  bool tied = false;
};

/// One way to group experiments. Those with the most failures come first.
struct Breakdown {
  std::string_view by;  ///< Such as "register", "function" or "program".
  std::vector<Group> groups;
};

/// A fault in memory.
struct Hit {
  std::uint64_t address = 0;
  Duration at{};
  Verdict verdict = Verdict::masked;
};

/// Keeps every second item once it has too many, so that a report's memory stays flat.
template <class T>
struct Thinned {
  static constexpr std::size_t kMost = 20'000;

  void add(const T& item) {
    if (count++ % stride != 0) return;
    kept.push_back(item);
    if (kept.size() < kMost) return;
    for (std::size_t i = 0; i < kMost / 2; ++i) kept[i] = kept[2 * i];
    kept.resize(kMost / 2);
    stride *= 2;
  }

  std::vector<T> kept;
  std::uint64_t count = 0;
  std::uint64_t stride = 1;
};

/// Measured times. Those that are kept are in ascending order.
struct Times : Thinned<Duration> {
  /// By nearest rank. There must be some.
  Duration quantile(double share) const;

  Duration longest{};
};

/// One campaign in one mode.
struct Variant {
  std::string name;  ///< The mode, after the database's name if there are several.
  std::string database;
  Mode mode = Mode::reliable;
  Definition definition;
  std::vector<GoldenRun> golden_runs;

  Tally tally;  ///< Of an exhaustive campaign, it counts faults and not experiments.
  /// The same, by how their outcomes are known.
  std::array<std::uint64_t, experiment::kBasisNames.size()> bases{};
  std::uint64_t gaps = 0;  ///< Experiments that are missing below the highest number.
  std::uint64_t rejoined = 0;
  std::vector<Stratum> strata;
  std::vector<Breakdown> breakdowns;
  std::map<std::string, std::map<unsigned, Tally>> register_bits;
  std::map<std::string, std::vector<Hit>> hits;  ///< By region, in the order of addresses.
  std::vector<Row> examples;                     ///< The first few of each kind of failure.
  Times detection;
  Times recovery;

  std::uint64_t run() const { return bases.at(static_cast<std::size_t>(experiment::Basis::run)); }
  const std::vector<Group>& groups_by(std::string_view by) const;

  /// The size of all strata with this unit, and how much of that ends in an outcome or in any
  /// failure.
  double space(Unit unit) const;
  Estimate extrapolate(Unit unit, Verdict verdict) const;
  Estimate extrapolate_failures(Unit unit) const;
};

/// What one campaign says about its program.
struct Answer {
  std::string name;  ///< The database's.
  std::string database;
  std::vector<Standing> standings;
  Store::Sources sources;

  std::span<const Standing> variables() const;
  std::span<const Standing> others() const {
    return std::span{standings}.subspan(variables().size());
  }
};

struct Summary {
  std::vector<Answer> answers;  ///< One for each database.
  std::vector<Variant> variants;
  std::vector<std::string> notes;  ///< What a reader must know before trusting the figures.

  /// Those that some stratum has.
  std::vector<Unit> units() const;
};

Summary summarise(std::span<const Store> stores);

/// The guest, the fault model, the golden run and what is left out, in a line each.
std::vector<std::string> describe(const Variant& variant);

}  // namespace twinvm::campaign
