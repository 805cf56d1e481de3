#include <nlohmann/json.hpp>

#include "base/overloaded.h"
#include "tools/campaign/report/answer.h"
#include "tools/campaign/report/report.h"

namespace twinvm::campaign {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json json_of(const Estimate& estimate) {
  return {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
}

Json for_each_outcome(const std::function<Json(Verdict)>& value_of) {
  Json json;
  for (const Verdict verdict : kVerdicts) json[std::string{name_of(verdict)}] = value_of(verdict);
  return json;
}

Json counts_of(const Tally& tally) {
  return {{"experiments", tally.total()},
          {"outcomes", for_each_outcome([&](Verdict verdict) { return tally.count(verdict); })}};
}

Json shares_of(const Tally& tally) {
  Json json = for_each_outcome([&](Verdict verdict) { return json_of(tally.share(verdict)); });
  json["failures"] = json_of(tally.share(tally.failures()));
  return json;
}

Json json_of(const Times& times) {
  const auto milliseconds = [&](double share) {
    return times.kept.empty() ? Json() : Json(to_seconds(times.quantile(share)) * 1e3);
  };
  return {{"count", times.count},
          {"median", milliseconds(0.5)},
          {"p95", milliseconds(0.95)},
          {"max", milliseconds(1)}};
}

Json json_of(const Stratum& stratum) {
  Json json{{"target", stratum.target},
            {"unit", name_of(stratum.unit)},
            {"bits", stratum.bits},
            {"seconds", stratum.seconds},
            {"space", stratum.space()}};
  json.update(counts_of(stratum.tally));
  json["shares"] = shares_of(stratum.tally);
  json["extrapolated_failures"] = json_of(stratum.extrapolate(stratum.tally.failures()));
  return json;
}

Json json_of(const GoldenRun& golden) {
  return {{"id", golden.id},
          {"checksum", golden.checksum},
          {"recorded", golden.recorded},
          {"host", golden.host},
          {"seconds", to_seconds(golden.duration)},
          {"points", golden.points},
          {"instructions", golden.coverage.instructions},
          {"before_main", golden.coverage.before_main},
          {"exit_status", golden.exit_status}};
}

Json json_of(const Group& group) {
  Json json{{"name", group.name}};
  json.update(counts_of(group.tally));
  json["rank"] = group.rank != 0 ? Json(group.rank) : Json();
  json["extrapolated_failures"] = json_of(group.failures);
  return json;
}

Json json_of(const Standing& standing) {
  const experiment::Candidate& candidate = standing.candidate;
  Json json{{"name", candidate.name},
            {"kind", candidate.kind},
            {"source", candidate.source},
            {"bytes", candidate.bytes},
            {"rank", standing.rank != 0 ? Json(standing.rank) : Json()},
            {"expected_failures", json_of(standing.failures())},
            {"live", candidate.live}};
  json.update(counts_of(standing.tally));
  json["first_used_at"] = standing.by_line;
  json["fields"] = standing.by_field;
  json["example"] = standing.example ? Json(*standing.example) : Json();
  return json;
}

Json list_of(const auto& items) {
  Json json = Json::array();
  for (const auto& item : items) json.push_back(json_of(item));
  return json;
}

Json extrapolation(const Variant& variant, Unit unit) {
  Json json{{"space", variant.space(unit)},
            {"failures", json_of(variant.extrapolate_failures(unit))}};
  json.update(for_each_outcome(
      [&](Verdict verdict) { return json_of(variant.extrapolate(unit, verdict)); }));
  return json;
}

Json json_of(const Variant& variant, const std::vector<Unit>& units) {
  Json json{
      {"name", variant.name}, {"database", variant.database}, {"mode", name_of(variant.mode)}};
  json.update(counts_of(variant.tally));
  json["run"] = variant.run();
  json["inferred"] = variant.tally.total() - variant.run();
  for (std::size_t i = 0; i < variant.bases.size(); ++i)
    json["basis"][std::string{experiment::kBasisNames.at(i)}] = variant.bases[i];
  json["shares"] = shares_of(variant.tally);
  for (const Unit unit : units) {
    json["extrapolated"][std::string{name_of(unit)}] = extrapolation(variant, unit);
  }
  json["targets"] = list_of(variant.strata);
  json["rejoined"] = variant.rejoined;
  json["detection_ms"] = json_of(variant.detection);
  json["recovery_ms"] = json_of(variant.recovery);
  for (const auto& [key, value] : fields_of(variant.definition)) {
    json["campaign"][key] = Json::parse(value);
  }
  json["golden_runs"] = list_of(variant.golden_runs);
  for (const Breakdown& breakdown : variant.breakdowns) {
    json["by"][std::string{breakdown.by}] = list_of(breakdown.groups);
  }
  return json;
}

}  // namespace

std::string as_json(const Summary& summary) {
  Tally all;
  Json variants = Json::array();
  for (const Variant& variant : summary.variants) {
    all += variant.tally;
    variants.push_back(json_of(variant, summary.units()));
  }
  Json json = counts_of(all);
  json["confidence"] = kConfidence;
  json["notes"] = summary.notes;
  for (const Answer& answer : summary.answers) {
    json["rankings"].push_back({{"database", answer.database},
                                {"variables", list_of(answer.variables())},
                                {"others", list_of(answer.others())}});
  }
  json["builds"] = Json::array();
  for (const Rivals& rivals : compare_builds(summary.answers)) {
    json["builds"].push_back({{"name", rivals.name},
                              {"expected_failures", list_of(rivals.failures)},
                              {"change", rivals.change()}});
  }
  json["variants"] = std::move(variants);
  return dump(json);
}

std::string as_json(const Rerun& rerun) {
  Json json;
  for (const Cell& cell : cells_of(rerun.row)) {
    // Many readers of JSON would round a kernel's addresses.
    json[std::string{cell.name}] = std::visit(
        Overloaded{[](std::monostate) { return Json(); },
                   [](VirtualAddress address) { return Json(fmt::format("{:#x}", address.value)); },
                   [](const auto& value) { return Json(value); }},
        cell.value);
  }
  json["stored_outcome"] = name_of(rerun.stored);
  json["deviations"] = Json::array();
  for (const Deviation& deviation : rerun.deviations) {
    json["deviations"].push_back({{"name", deviation.name},
                                  {"offset", deviation.offset},
                                  {"golden", deviation.golden},
                                  {"faulty", deviation.faulty}});
  }
  return dump(json);
}

}  // namespace twinvm::campaign
