#include "tools/campaign/report/html_answer.h"

#include <algorithm>
#include <set>

#include "tools/campaign/report/answer.h"
#include "tools/campaign/report/charts.h"
#include "tools/campaign/report/tables.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

constexpr std::size_t kStandingsShown = 15, kRivalsShown = 40;

Markup standings_table(std::string_view heading, std::span<const Standing> all, std::size_t most,
                       double full) {
  Markup rows;
  for (const Standing& standing : all.first(std::min(all.size(), most))) {
    if (standing.rank == 0) break;
    const experiment::Candidate& candidate = standing.candidate;
    const Markup name{R"({} <span class="faint">{}</span>)", code(title_of(standing)),
                      fmt::format("{}{} bytes", standing.is_variable() ? candidate.kind + ", " : "",
                                  candidate.bytes)};
    rows += table_row(ranked(rank_text(standing.rank, standing.tied), name),
                      {commonest(standing.by_line), std::to_string(standing.example.value_or(0)),
                       fmt::format("{} of {}", standing.tally.failures(), standing.tally.total()),
                       amount_text(standing.failures())},
                      interval_bar(standing.failures(), full, "failures"));
  }
  return table_of(heading, {"first used at", "example", "failed", "expected failures"}, rows);
}

Markup ranking_section(const Summary& summary) {
  Markup all;
  for (const Answer& answer : summary.answers) {
    if (answer.standings.empty()) continue;
    double full = 0;
    for (const Standing& standing : answer.standings)
      full = std::max(full, standing.rank != 0 ? standing.failures().high : 0);
    const Markup variables = standings_table("variable", answer.variables(), kStandingsShown, full);
    all += Markup{"{}{}<p>{}</p>{}\n",
                  summary.answers.size() > 1 ? Markup{"<h3>{}</h3>", answer.name} : Markup{},
                  variables.empty() ? Markup{"<p>No variable was seen to fail.</p>"} : variables,
                  describe_unranked(answer),
                  standings_table("not variables", answer.others(), kStandingsShown / 3, full)};
  }
  if (all.empty()) return {};
  return Markup{
      "<h2>What to protect</h2><p>Of all single flips in memory, one for each bit at each "
      "instruction, so many make the "
      "unprotected program fail. Those that the samples cannot tell apart share a rank.</p>\n{}",
      all};
}

Markup builds_section(const Summary& summary) {
  std::vector<Rivals> all = compare_builds(summary.answers);
  if (all.empty()) return {};
  if (all.size() > kRivalsShown) all.erase(all.begin() + kRivalsShown - 1, all.end() - 1);
  Markup rows;
  for (const Rivals& rivals : all) {
    std::vector<std::string> cells;
    std::ranges::transform(rivals.failures, std::back_inserter(cells), failures_text);
    rows += table_row(code(rivals.name), cells, Markup{"{}", rivals.change()});
  }
  std::vector<std::string_view> builds;
  for (const Answer& answer : summary.answers) builds.emplace_back(answer.name);
  return Markup{
      "<h2>Build by build</h2><p>Expected failures. A build has 0 for a variable that it lacks or "
      "never reads.</p>\n{}\n",
      table_of("variable", builds, rows)};
}

struct Annotation {
  double failures = 0;
  std::set<std::string> remarks;
};
using Annotations =
    std::map<std::string, std::map<std::size_t, Annotation>>;  ///< By file and line.

Annotation& annotation_of(Annotations& all, const std::string& source) {
  const auto [path, line] = split_source(source);
  return all[path][line];
}

/// From the ranking if there is one, and otherwise from the experiments.
Annotations annotate(const Summary& summary, const Answer& answer) {
  Annotations all;
  for (const Standing& standing : answer.standings) {
    if (standing.rank == 0) continue;
    if (standing.is_variable()) {
      annotation_of(all, standing.candidate.source)
          .remarks.insert(fmt::format("rank {} is {}", rank_text(standing.rank, standing.tied),
                                      standing.candidate.name));
    }
    for (const auto& [line, count] : standing.by_line) {
      Annotation& annotation = annotation_of(all, line);
      annotation.failures += standing.candidate.live * static_cast<double>(count) /
                             static_cast<double>(standing.tally.total());
      annotation.remarks.insert("uses " + standing.candidate.name);
    }
  }
  const auto variant = std::ranges::find(summary.variants, answer.database, &Variant::database);
  if (!all.empty() || variant == summary.variants.end()) return all;
  for (const Group& group : variant->groups_by("line")) {
    if (group.rank != 0) annotation_of(all, group.name).failures = group.failures.value;
  }
  return all;
}

/// A short file is shown whole, and of a long one the lines around those with an annotation.
Markup listing(const std::vector<std::string>& lines,
               const std::map<std::size_t, Annotation>& annotations, double total,
               std::size_t& room) {
  constexpr std::size_t kShort = 150, kAround = 3, kWidest = 300;
  Markup rows;
  bool skipping = false;
  for (std::size_t number = 1; number <= lines.size() && room != 0; ++number) {
    const auto next = annotations.lower_bound(number - std::min(number, kAround));
    if (lines.size() > kShort && (next == annotations.end() || next->first > number + kAround)) {
      if (!std::exchange(skipping, true))
        rows += Markup{"<tr><td class=\"number faint\">…</td></tr>\n"};
      continue;
    }
    skipping = false;
    --room;
    const Annotation note = annotations.contains(number) ? annotations.at(number) : Annotation{};
    rows += Markup{
        R"(<tr class="{}"><td class="number faint">{}</td><td class="number">{}</td><td class="text">{}</td><td>{}</td></tr>)"
        "\n",
        annotations.contains(number) ? "marked" : "",
        number,
        note.failures > 0 ? fmt::format("{:.3g}%", 100 * note.failures / total) : "",
        printable(lines[number - 1].substr(0, kWidest)),
        fmt::format("{}", fmt::join(note.remarks, "; "))};
  }
  return Markup{R"(<table class="listing">{}</table>)", rows};
}

Markup source_section(const Summary& summary) {
  constexpr std::size_t kMostLines = 1500;
  Markup all;
  for (const Answer& answer : summary.answers) {
    const Annotations annotations = annotate(summary, answer);
    std::multimap<double, std::string, std::greater<>> files;
    double total = 0;
    for (const auto& [path, lines] : annotations) {
      double failures = 0;
      for (const auto& [number, annotation] : lines) failures += annotation.failures;
      total += failures;
      if (answer.sources.contains(path)) files.emplace(failures, path);
    }
    for (std::size_t room = kMostLines; const auto& [failures, path] : files) {
      if (room == 0) break;
      all += Markup{"<h3>{}{}</h3>{}\n", summary.answers.size() > 1 ? answer.name + ": " : "",
                    source_line(path),
                    listing(lines_of(answer.sources.at(path)), annotations.at(path), total, room)};
    }
  }
  if (all.empty()) return {};
  return Markup{
      "<h2>Source</h2><p>Beside a line is its share of the expected failures, for being the first "
      "to use a bad value.</p>\n{}",
      all};
}

}  // namespace

Markup answer_sections(const Summary& summary) {
  return Markup{"{}{}{}", ranking_section(summary), builds_section(summary),
                source_section(summary)};
}

}  // namespace twinvm::campaign
