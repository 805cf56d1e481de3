#include "tools/campaign/report/accountant.h"

#include <fmt/format.h>

#include <algorithm>

namespace twinvm::campaign {
namespace {

constexpr std::uint64_t kExamplesOfEachKind = 5;

Unit unit_of(std::string_view target) {
  if (target.starts_with("result:")) return Unit::result_bits;
  return target.starts_with("read-") || target.starts_with("packet-") ? Unit::requests
                                                                      : Unit::bit_seconds;
}

std::string or_unknown(const std::string& name) { return name.empty() ? "(unknown)" : name; }

/// A symbol, or else where it would be.
std::string symbol_or_whereabouts(const SymbolMap::Label& label) {
  if (!label.symbol.empty()) return label.symbol;
  if (label.region.empty()) return "(unknown)";
  return fmt::format("({}{}{})", label.region, label.section.empty() ? "" : " ", label.section);
}

void add_time(Times& times, std::optional<Duration> time) {
  if (!time) return;
  times.add(*time);
  times.longest = std::max(times.longest, *time);
}

}  // namespace

void Accountant::take(const Row& row) {
  const experiment::Result& result = row.result;
  variant_.gaps = result.number + 1 - ++rows_;
  variant_.rejoined += result.rejoined ? 1 : 0;
  ++variant_.bases.at(static_cast<std::size_t>(result.basis));
  variant_.bases.at(static_cast<std::size_t>(experiment::Basis::same)) += result.weight - 1;
  add_time(variant_.detection, result.detection);
  add_time(variant_.recovery, result.recovery);
  examples_.add(result.verdict);
  if (is_failure(result.verdict) && examples_.count(result.verdict) <= kExamplesOfEachKind)
    variant_.examples.push_back(row);

  targets_[result.target].add(result.verdict, result.weight);
  ++drawn_[{row.golden, result.target}];
  if (result.target == "monitor") return;
  if (result.occupant) enter("program", result.occupant->program, result);
  take_code(result);
  if (unit_of(result.target) == Unit::bit_seconds)
    result.place == "memory" ? take_memory(result) : take_register(result);
}

void Accountant::enter(std::string_view by, const std::string& group,
                       const experiment::Result& result) {
  Ledger& ledger = ledgers_[by];
  ledger.groups[group][result.target].add(result.verdict, result.weight);
  ledger.targets.insert(result.target);
}

/// A flip is charged to the code that first used it. What merely ran as it struck memory is not to
/// blame.
void Accountant::take_code(const experiment::Result& result) {
  const bool is_stored = unit_of(result.target) == Unit::bit_seconds;
  const bool has_reader =
      is_stored && !(result.reader.symbol.empty() && result.reader.source.empty());
  if (is_stored && !has_reader && result.place == "memory") return;
  const SymbolMap::Label& code = has_reader ? result.reader : result.code;
  enter("function", symbol_or_whereabouts(code), result);
  if (!code.source.empty()) enter("line", code.source, result);
}

void Accountant::take_memory(const experiment::Result& result) {
  enter("variable", result.object.empty() ? symbol_or_whereabouts(result.data) : result.object,
        result);
  enter("region", or_unknown(result.data.region), result);
  if (result.address) {
    hits_.add({or_unknown(result.data.region), {result.address->value, result.at, result.verdict}});
  } else if (result.physical) {
    hits_.add({"(physical)", {result.physical->value, result.at, result.verdict}});
  }
}

void Accountant::take_register(const experiment::Result& result) {
  enter("register", result.place, result);
  if (!result.object.empty()) enter("register_variable", result.object, result);
  for (const unsigned bit : result.bits)
    variant_.register_bits[result.place][bit].add(result.verdict, result.weight);
}

/// Each golden run's space counts for as much as was drawn from it.
Stratum Accountant::stratum_of(const experiment::Space& first) {
  Stratum stratum{first.target, unit_of(first.target), first.bits, first.seconds,
                  targets_[first.target]};
  double volume = 0, seconds = 0, rows = 0;
  for (const GoldenRun& golden : variant_.golden_runs) {
    for (const experiment::Space& space : golden.spaces) {
      if (space.target != first.target) continue;
      const auto drawn = static_cast<double>(drawn_[{golden.id, space.target}]);
      volume += drawn * space.bits * space.seconds;
      seconds += drawn * space.seconds;
      rows += drawn;
    }
  }
  if (seconds > 0) {
    stratum.bits = volume / seconds;
    stratum.seconds = seconds / rows;
  }
  // A device gives both replicas the same input, and they have one monitor.
  const bool both = variant_.mode == Mode::reliable && stratum.unit != Unit::requests &&
                    first.target != "monitor" && variant_.definition.model.replica == "either";
  if (both) stratum.bits *= 2;
  return stratum;
}

Breakdown Accountant::breakdown_of(std::string_view by) {
  Ledger& ledger = ledgers_[by];
  Breakdown breakdown{by};
  for (auto& [name, by_target] : ledger.groups) {
    Group& group = breakdown.groups.emplace_back(Group{name});
    for (const auto& [target, tally] : by_target) group.tally += tally;
    std::vector<Estimate> parts;
    for (const Stratum& stratum : variant_.strata) {
      if (stratum.unit != variant_.strata.front().unit || !ledger.targets.contains(stratum.target))
        continue;
      parts.push_back(stratum.extrapolate(by_target[stratum.target].failures()));
    }
    group.failures = sum_of(parts);
  }
  std::vector<Group>& groups = breakdown.groups;
  std::ranges::stable_sort(groups, std::greater{}, [](const Group& group) {
    return std::tuple{group.failures.value, group.tally.unmasked(), group.tally.total()};
  });
  give_ranks(std::span{groups}, &Group::failures);
  return breakdown;
}

double Accountant::finish() {
  double missing = 0, live = 0;
  for (const experiment::Space& space : variant_.golden_runs.front().spaces) {
    Tally& tally = variant_.strata.emplace_back(stratum_of(space)).tally;
    if (variant_.definition.model.exhaustive) {
      live += space.live;
      missing += std::max(space.live - static_cast<double>(tally.total()), 0.0);
      const auto unread =
          static_cast<std::uint64_t>(std::clamp(space.faults - space.live, 0.0, 0x1p62));
      variant_.bases.at(static_cast<std::size_t>(experiment::Basis::unread)) += unread;
      tally.add(Verdict::masked, unread);
      tally.make_exact();
      variant_.tally.make_exact();
    }
    variant_.tally += tally;
  }
  for (const char* by :
       {"register", "function", "line", "variable", "region", "program", "register_variable"}) {
    variant_.breakdowns.push_back(breakdown_of(by));
  }
  for (const auto& [region, hit] : hits_.kept) variant_.hits[region].push_back(hit);
  for (auto& [region, hits] : variant_.hits) std::ranges::stable_sort(hits, {}, &Hit::address);
  std::ranges::sort(variant_.detection.kept);
  std::ranges::sort(variant_.recovery.kept);
  return live > 0 ? missing / live : 0;
}

}  // namespace twinvm::campaign
