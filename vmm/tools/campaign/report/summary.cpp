#include "tools/campaign/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tools/campaign/report/accountant.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

constexpr double kRounding = 1e-12;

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
    // All faults of an exhaustive campaign may be unread.
    const auto& spaces = blank.golden_runs.front().spaces;
    const bool needs_none =
        blank.definition.model.exhaustive && mode == Mode::performance &&
        std::ranges::all_of(spaces, [](const experiment::Space& space) { return space.live == 0; });
    if (std::ranges::count(variant.bases, 0) == std::ssize(variant.bases) && !needs_none) continue;
    if (const double missing = accountant.finish(); missing > kRounding) {
      summary.notes.push_back(
          fmt::format("{} has yet to cover {:.3g}% of the faults that are read. Its figures are "
                      "wrong until it is continued, or all its shards are merged.",
                      variant.name, missing * 100));
    } else if (variant.gaps > 0) {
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
  const auto rank = static_cast<std::size_t>(std::ceil(share * static_cast<double>(kept.size())));
  return share == 1 ? longest : kept.at(std::max<std::size_t>(rank, 1) - 1);
}

const std::vector<Group>& Variant::groups_by(std::string_view by) const {
  return std::ranges::find(breakdowns, by, &Breakdown::by)->groups;
}

std::span<const Standing> Answer::variables() const {
  return {standings.begin(), std::ranges::partition_point(standings, &Standing::is_variable)};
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
    summary.answers.push_back(
        {name, printable(store.path()), standings_in(store), store.sources()});
    add_store(summary, store, stores.size() > 1 ? name + ", " : "");
  }
  return summary;
}

std::vector<std::string> describe(const Variant& variant) {
  const experiment::Model& model = variant.definition.model;
  const GoldenRun& golden = variant.golden_runs.front();
  std::string faults =
      fmt::format("Faults: {}{} in {}", model.exhaustive ? "every " : "",
                  model.exhaustive ? "single flip" : model.fault, fmt::join(model.targets, ", "));
  if (!model.window.empty()) faults += ", within " + model.window;
  if (!model.function.empty()) faults += ", while " + model.function + " runs";
  if (model.replica != "either") faults += ", in the " + model.replica;
  faults += fmt::format("; seed {}", variant.definition.seed);
  if (!variant.definition.judge.empty()) faults += "; judged by " + variant.definition.judge;
  const auto [instructions, before_main] = golden.coverage;
  const std::string extent =
      instructions != 0
          ? fmt::format(", {} instructions", amount_text(static_cast<double>(instructions)))
      : golden.points != 0 ? fmt::format(", {} points", golden.points)
                           : "";
  std::vector<std::string> lines{
      variant.definition.subject.title(), printable(faults),
      fmt::format("Golden run: {}{}, exit status {}; {} host, {} UTC", time_text(golden.duration),
                  extent, golden.exit_status, golden.host, golden.recorded)};
  if (model.scope == "program" && instructions != 0) {
    lines.push_back(
        fmt::format("Left out: {} instructions before main, and from mem all code, the data of "
                    "system libraries and the allocator's own. --scope process brings them in",
                    amount_text(static_cast<double>(before_main))));
  } else if (model.scope == "process") {
    lines.emplace_back("Left out: page tables. --scope machine brings them in");
  }
  return lines;
}

}  // namespace twinvm::campaign
