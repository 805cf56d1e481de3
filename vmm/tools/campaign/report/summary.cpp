#include "tools/campaign/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

constexpr std::uint64_t kExamplesOfEachKind = 5;

Unit unit_of(std::string_view target) {
  const bool device = target.starts_with("read-") || target.starts_with("packet-");
  return device ? Unit::requests : Unit::bit_seconds;
}

std::string or_unknown(const std::string& name) { return name.empty() ? "(unknown)" : name; }

/// A symbol, or else where it would be.
std::string symbol_or_whereabouts(const SymbolMap::Label& label) {
  if (!label.symbol.empty()) return label.symbol;
  if (label.region.empty()) return "(unknown)";
  return fmt::format("({}{}{})", label.region, label.section.empty() ? "" : " ", label.section);
}

Breakdown rank(std::string_view by, const std::map<std::string, Tally>& tallies) {
  Breakdown breakdown{by};
  for (const auto& [name, tally] : tallies) breakdown.groups.push_back({name, tally});
  std::ranges::stable_sort(breakdown.groups, std::greater{}, [](const Group& group) {
    return std::pair{group.tally.unmasked(), group.tally.total()};
  });
  return breakdown;
}

/// Sums up the rows of one variant as they pass.
class Accountant {
 public:
  explicit Accountant(Variant& variant) : variant_(variant) {}

  void take(const Row& row) {
    const experiment::Result& result = row.result;
    variant_.tally.add(result.verdict);
    variant_.gaps = result.number + 1 - variant_.tally.total();
    variant_.rejoined += result.rejoined ? 1 : 0;
    if (result.detection) variant_.detection.sorted.push_back(*result.detection);
    if (result.recovery) variant_.recovery.sorted.push_back(*result.recovery);
    if (is_failure(result.verdict) && variant_.tally.count(result.verdict) <= kExamplesOfEachKind) {
      variant_.examples.push_back(row);
    }
    targets_[result.target].add(result.verdict);
    ++drawn_[{row.golden, result.target}];
    functions_[symbol_or_whereabouts(result.code)].add(result.verdict);
    if (result.occupant) programs_[result.occupant->program].add(result.verdict);
    if (!result.code.source.empty()) lines_[result.code.source].add(result.verdict);

    if (result.place == "memory") {
      take_memory(result);
    } else if (unit_of(result.target) == Unit::bit_seconds) {
      registers_[result.place].add(result.verdict);
      for (const unsigned bit : result.bits) {
        variant_.register_bits[result.place][bit].add(result.verdict);
      }
    }
  }

  void finish() {
    for (const experiment::Sampler::Space& space : variant_.golden_runs.front().spaces) {
      variant_.strata.push_back(stratum_of(space));
    }
    variant_.breakdowns = {rank("register", registers_), rank("function", functions_),
                           rank("line", lines_),         rank("variable", variables_),
                           rank("region", regions_),     rank("program", programs_)};
    for (auto& [region, hits] : variant_.hits) std::ranges::stable_sort(hits, {}, &Hit::address);
    std::ranges::sort(variant_.detection.sorted);
    std::ranges::sort(variant_.recovery.sorted);
  }

 private:
  void take_memory(const experiment::Result& result) {
    variables_[symbol_or_whereabouts(result.data)].add(result.verdict);
    regions_[or_unknown(result.data.region)].add(result.verdict);
    if (result.address) {
      variant_.hits[or_unknown(result.data.region)].push_back(
          {result.address->value, result.at, result.verdict});
    } else if (result.physical) {
      variant_.hits["(physical)"].push_back({result.physical->value, result.at, result.verdict});
    }
  }

  /// Each golden run's space counts for as much as was drawn from it.
  Stratum stratum_of(const experiment::Sampler::Space& first) {
    Stratum stratum{first.target, unit_of(first.target), first.bits, first.seconds,
                    targets_[first.target]};
    double volume = 0;
    double seconds = 0;
    for (const GoldenRun& golden : variant_.golden_runs) {
      for (const experiment::Sampler::Space& space : golden.spaces) {
        if (space.target != first.target) continue;
        const auto drawn = static_cast<double>(drawn_[{golden.id, space.target}]);
        volume += drawn * space.bits * space.seconds;
        seconds += drawn * space.seconds;
      }
    }
    if (seconds > 0) {
      stratum.bits = volume / seconds;
      stratum.seconds = seconds / static_cast<double>(stratum.tally.total());
    }
    // A device gives both replicas the same input.
    const bool both = variant_.mode == Mode::reliable && stratum.unit == Unit::bit_seconds &&
                      variant_.definition.model.replica == "either";
    if (both) stratum.bits *= 2;
    return stratum;
  }

  Variant& variant_;
  std::map<std::pair<std::int64_t, std::string>, std::uint64_t> drawn_;
  std::map<std::string, Tally> targets_, registers_, functions_, lines_, variables_, regions_,
      programs_;
};

Estimate sum_over(const std::vector<Stratum>& strata, Unit unit, const auto& count_in) {
  std::vector<Estimate> parts;
  for (const Stratum& stratum : strata) {
    if (stratum.unit == unit) parts.push_back(stratum.extrapolate(count_in(stratum.tally)));
  }
  return sum_of(parts);
}

void add_store(Summary& summary, const Store& store, const std::string& prefix) {
  const Variant blank{.database = printable(store.path()),
                      .definition = store.definition(),
                      .golden_runs = store.golden_runs()};
  const std::size_t before = summary.variants.size();
  for (const Mode mode : kModes) {
    Variant variant = blank;
    variant.name = prefix + std::string{name_of(mode)};
    variant.mode = mode;
    Accountant accountant{variant};
    store.each_row(mode, [&](const Row& row) { accountant.take(row); });
    if (variant.tally.total() == 0) continue;
    accountant.finish();
    if (variant.gaps > 0) {
      summary.notes.push_back(fmt::format(
          "{} lacks {} of its first {} experiments. A missing shard does no harm, but a run that "
          "was cut short leans to early faults until it is continued.",
          variant.name, variant.gaps, variant.gaps + variant.tally.total()));
    }
    summary.variants.push_back(std::move(variant));
  }
  if (summary.variants.size() == before) {
    summary.notes.push_back(fmt::format("{} has no experiments yet.", blank.database));
  } else if (blank.golden_runs.size() > 1) {
    summary.notes.push_back(fmt::format("{} pools {} golden runs of the same command.",
                                        blank.database, blank.golden_runs.size()));
  }
}

}  // namespace

Duration Times::quantile(double share) const {
  const auto rank = static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size())));
  return sorted.at(std::max<std::size_t>(rank, 1) - 1);
}

double Variant::space(Unit unit) const {
  double sum = 0;
  for (const Stratum& stratum : strata) sum += stratum.unit == unit ? stratum.space() : 0;
  return sum;
}

Estimate Variant::extrapolate(Unit unit, Verdict verdict) const {
  return sum_over(strata, unit, [&](const Tally& part) { return part.count(verdict); });
}

Estimate Variant::extrapolate_failures(Unit unit) const {
  return sum_over(strata, unit, [](const Tally& part) { return part.failures(); });
}

std::vector<Unit> Summary::units() const {
  std::set<Unit> found;
  for (const Variant& variant : variants) {
    for (const Stratum& stratum : variant.strata) found.insert(stratum.unit);
  }
  return {found.begin(), found.end()};
}

Summary summarise(std::span<const Store> stores) {
  const auto stem_of = [](const Store& store) {
    return std::filesystem::path{store.path()}.stem().native();
  };
  Summary summary;
  for (const Store& store : stores) {
    const bool unique = std::ranges::count(stores, stem_of(store), stem_of) == 1;
    const std::string name = printable(unique ? stem_of(store) : store.path());
    add_store(summary, store, stores.size() > 1 ? name + ", " : "");
  }
  return summary;
}

std::vector<std::string> describe(const Variant& variant) {
  const experiment::Model& model = variant.definition.model;
  const GoldenRun& golden = variant.golden_runs.front();
  std::string faults = fmt::format("Faults: {} in {}", model.fault, fmt::join(model.targets, ", "));
  if (!model.window.empty()) faults += ", within " + model.window;
  if (!model.function.empty()) faults += ", while " + model.function + " runs";
  if (model.replica != "either") faults += ", in the " + model.replica;
  faults += fmt::format("; seed {}", variant.definition.seed);
  if (!variant.definition.judge.empty()) faults += "; judged by " + variant.definition.judge;
  return {variant.definition.subject.title(), printable(faults),
          fmt::format("Golden run: {}, {} points, exit status {}; {} host, {} UTC",
                      time_text(golden.duration), golden.points, golden.exit_status, golden.host,
                      golden.recorded)};
}

}  // namespace twinvm::campaign
