#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "tools/campaign/report/answer.h"
#include "tools/campaign/report/report.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

using Line = std::vector<std::string>;

/// Pads the cells into columns. A line with one cell is a heading, and sets no width.
std::string align(const std::vector<Line>& lines) {
  std::vector<std::size_t> widths;
  for (const Line& line : lines) {
    widths.resize(std::max(widths.size(), line.size()));
    for (std::size_t i = 0; i + 1 < line.size(); ++i)
      widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      text += i + 1 < line.size() ? fmt::format("{:<{}}   ", line[i], widths[i]) : line[i];
    }
    text += '\n';
  }
  return text;
}

std::string counted(const Tally& tally, std::uint64_t count) {
  return fmt::format("{:>{}}  {}", count, std::to_string(tally.total()).size(),
                     share_text(tally.share(count)));
}

std::string spread(const Times& times) {
  if (times.kept.empty()) return "-";
  return fmt::format("{} / {}", time_text(times.quantile(0.5)), time_text(times.quantile(1)));
}

/// A column for each variant.
class Comparison {
 public:
  explicit Comparison(const Summary& summary) : summary_(summary) {}

  void heading(const std::string& text) { lines_.insert(lines_.end(), {Line{}, Line{text}}); }

  void add(std::string_view label, const std::function<std::string(const Variant&)>& cell) {
    Line line{std::string{label}};
    for (const Variant& variant : summary_.variants) line.push_back(cell(variant));
    lines_.push_back(std::move(line));
  }

  void add_targets() {
    std::vector<std::string> targets;
    for (const Variant& variant : summary_.variants) {
      for (const Stratum& stratum : variant.strata) {
        if (std::ranges::count(targets, stratum.target) == 0) targets.push_back(stratum.target);
      }
    }
    for (const std::string& target : targets) {
      add(target, [&](const Variant& variant) {
        const auto found = std::ranges::find(variant.strata, target, &Stratum::target);
        return found == variant.strata.end() ? "-" : counted(found->tally, found->tally.failures());
      });
    }
  }

  std::string text() const { return align(lines_); }

 private:
  const Summary& summary_;
  std::vector<Line> lines_;
};

std::string compare(const Summary& summary) {
  Comparison table{summary};
  table.add("", [](const Variant& variant) { return variant.name; });
  table.add("experiments",
            [](const Variant& variant) { return std::to_string(variant.tally.total()); });
  table.add("  run", [](const Variant& variant) { return std::to_string(variant.run()); });
  table.add("  inferred", [](const Variant& variant) {
    return std::to_string(variant.tally.total() - variant.run());
  });
  for (const Verdict verdict : kVerdicts) {
    table.add(name_of(verdict), [&](const Variant& variant) {
      return counted(variant.tally, variant.tally.count(verdict));
    });
  }
  table.heading("Failures by target");
  table.add_targets();
  for (const Unit unit : summary.units()) {
    table.heading(fmt::format("Extrapolated, in {}", name_of(unit)));
    table.add("fault space",
              [&](const Variant& variant) { return amount_text(variant.space(unit)); });
    table.add("failures", [&](const Variant& variant) {
      return amount_text(variant.extrapolate_failures(unit));
    });
    table.add("sdc", [&](const Variant& variant) {
      return amount_text(variant.extrapolate(unit, Verdict::sdc));
    });
  }
  table.heading("Latency, median / longest");
  table.add("detection", [](const Variant& variant) { return spread(variant.detection); });
  table.add("recovery", [](const Variant& variant) { return spread(variant.recovery); });
  table.heading(fmt::format("In brackets: {:.0f}% intervals.", kConfidence * 100));
  return table.text();
}

std::string ranking_of(const Answer& answer, bool named) {
  constexpr std::size_t kShown = 10;
  if (answer.standings.empty()) return {};
  std::vector<Line> lines{
      {"rank", "variable", "kind", "expected failures", "failed", "first used at"}};
  for (const Standing& standing : answer.variables()) {
    if (standing.rank == 0 || lines.size() > kShown) break;
    lines.push_back({rank_text(standing.rank, standing.tied), title_of(standing),
                     standing.candidate.kind, amount_text(standing.failures()),
                     fmt::format("{} of {}", standing.tally.failures(), standing.tally.total()),
                     commonest(standing.by_line)});
  }
  const std::string unranked = describe_unranked(answer);
  return fmt::format("What to protect{}, in failing flips of a bit at an instruction\n{}{}\n",
                     named ? " in " + answer.name : "",
                     lines.size() > 1 ? align(lines) : "No variable was seen to fail.\n",
                     unranked.empty() ? "" : unranked + '\n');
}

std::string builds_of(const Summary& summary) {
  std::vector<Line> lines{{"Build by build"}};
  for (const Answer& answer : summary.answers) lines[0].push_back(answer.name);
  lines[0].emplace_back("change");
  for (const Rivals& rivals : compare_builds(summary.answers)) {
    Line& line = lines.emplace_back(Line{rivals.name});
    std::ranges::transform(rivals.failures, std::back_inserter(line), failures_text);
    line.push_back(rivals.change());
  }
  return lines.size() > 1 ? align(lines) + '\n' : "";
}

std::string describe_label(const SymbolMap::Label& label, std::uint64_t address) {
  std::string home = label.section.empty() ? label.region : label.section + " of " + label.region;
  if (home.empty()) home = "memory";
  if (!label.symbol.empty()) home = fmt::format("{} ({})", label.symbol, home);
  return printable(fmt::format("{} at {:#x}", home, address));
}

}  // namespace

std::string as_table(const Summary& summary) {
  std::string text;
  for (const Variant* previous = nullptr; const Variant& variant : summary.variants) {
    if (previous == nullptr || previous->database != variant.database) {
      text += fmt::format("{}: {}\n\n", variant.database, fmt::join(describe(variant), "\n"));
    }
    previous = &variant;
  }
  for (const Answer& answer : summary.answers)
    text += ranking_of(answer, summary.answers.size() > 1);
  text += builds_of(summary);
  if (!summary.variants.empty()) text += compare(summary);
  for (const std::string& note : summary.notes) text += note + '\n';
  return text;
}

std::string describe_place(const experiment::Result& result) {
  std::string place = printable(result.place);
  if (result.address && !result.object.empty()) {
    place =
        printable(fmt::format("{}{}{} at {:#x}", result.object, result.element.empty() ? "" : ", ",
                              result.element, result.address->value));
  } else if (!result.object.empty() && !result.object.starts_with('(')) {
    place += printable(fmt::format(" ({})", result.object));
  } else if (result.address) {
    place = describe_label(result.data, result.address->value);
  } else if (result.physical) {
    place = fmt::format("physical address {:#x}", result.physical->value);
  }
  if (result.bits.empty()) return place;
  return fmt::format("{}, bit{} {}", place, result.bits.size() > 1 ? "s" : "",
                     fmt::join(result.bits, " "));
}

std::string as_table(const Rerun& rerun) {
  const experiment::Result& result = rerun.row.result;
  std::vector<Line> lines{
      {"experiment", fmt::format("{}, in {} mode", result.number, name_of(rerun.row.mode))},
      {"fault", describe_place(result)}};
  if (rerun.row.mode == Mode::reliable) lines.push_back({"replica", printable(result.replica)});
  lines.push_back(
      {"time", time_text(result.at) +
                   (result.executed ? fmt::format(", instruction {}", *result.executed) : "")});
  lines.push_back({"running", describe_label(result.code, result.instruction.value)});
  if (!result.code.source.empty()) lines.push_back({"source", printable(result.code.source)});
  if (const SymbolMap::Label& reader = result.reader;
      !reader.symbol.empty() || !reader.source.empty()) {
    lines.push_back({"first used", printable(trim(reader.symbol + ' ' + reader.source))});
  }
  lines.push_back({"outcome", result.verdict == rerun.stored
                                  ? fmt::format("{}, as before", name_of(result.verdict))
                                  : fmt::format("{}, but it was {} before", name_of(result.verdict),
                                                name_of(rerun.stored))});
  if (!result.detail.empty()) lines.push_back({"detail", printable(result.detail)});
  if (result.detection) lines.push_back({"detection", time_text(*result.detection)});
  if (result.recovery) lines.push_back({"recovery", time_text(*result.recovery)});
  for (const Deviation& deviation : rerun.deviations) {
    lines.push_back({"output", fmt::format("{} differs from byte {} on", printable(deviation.name),
                                           deviation.offset)});
    lines.push_back({"  golden", deviation.golden});
    lines.push_back({"  faulty", deviation.faulty});
  }
  return align(lines);
}

}  // namespace twinvm::campaign
