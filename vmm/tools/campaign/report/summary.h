#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/campaign/store.h"
#include "tools/campaign/tally.h"

namespace twinvm::campaign {

/// What a fault space is measured in. The two cannot be added.
enum class Unit { bit_seconds, requests };

constexpr std::string_view name_of(Unit unit) {
  return unit == Unit::bit_seconds ? "bit-seconds" : "requests";
}

/// The experiments of one target, which are a uniform sample of its fault space.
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
};

/// One way to group experiments. Groups with the most that were not masked come first.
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

/// Measured times, in ascending order.
struct Times {
  std::vector<Duration> sorted;

  /// By nearest rank. There must be some.
  Duration quantile(double share) const;
};

/// One campaign in one mode.
struct Variant {
  std::string name;  ///< The mode, after the database's name if there are several.
  std::string database;
  Mode mode = Mode::reliable;
  Definition definition;
  std::vector<GoldenRun> golden_runs;

  Tally tally;
  std::uint64_t gaps = 0;  ///< Experiments that are missing below the highest number.
  std::uint64_t rejoined = 0;
  std::vector<Stratum> strata;
  std::vector<Breakdown> breakdowns;
  std::map<std::string, std::map<unsigned, Tally>> register_bits;
  std::map<std::string, std::vector<Hit>> hits;  ///< By region, in the order of addresses.
  std::vector<Row> examples;                     ///< The first few of each kind of failure.
  Times detection;
  Times recovery;

  /// The size of all strata with this unit, and how much of that ends in an outcome or in any
  /// failure.
  double space(Unit unit) const;
  Estimate extrapolate(Unit unit, Verdict verdict) const;
  Estimate extrapolate_failures(Unit unit) const;
};

struct Summary {
  std::vector<Variant> variants;
  std::vector<std::string> notes;  ///< What a reader must know before trusting the figures.

  /// Those that some stratum has.
  std::vector<Unit> units() const;
};

Summary summarise(std::span<const Store> stores);

/// The guest, the fault model and the golden run, in a line each.
std::vector<std::string> describe(const Variant& variant);

}  // namespace twinvm::campaign
