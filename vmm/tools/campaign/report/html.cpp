#include <algorithm>

#include "tools/campaign/report/answer.h"
#include "tools/campaign/report/charts.h"
#include "tools/campaign/report/html_answer.h"
#include "tools/campaign/report/report.h"
#include "tools/campaign/report/tables.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

/// The colours are Okabe and Ito's, which stay apart for colour-blind readers.
constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --ink: #1b1f24; --faint: #59636e; --rule: #d8dee4; --paper: #fff; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6edf3; --faint: #9aa5b1; --rule: #39414a; --paper: #14181d; }
}
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 1200px; margin: 0 auto; padding: 12px 24px 48px; }
h1 { font-size: 24px; margin: 12px 0; }
h2 { font-size: 17px; margin: 28px 0 2px; padding-top: 12px; border-top: 1px solid var(--rule); }
h3 { font-size: 14px; margin: 10px 0 4px; }
p { margin: 2px 0; color: var(--faint); overflow-wrap: anywhere; }
code { font: 12px/1.45 ui-monospace, monospace; color: var(--ink); overflow-wrap: anywhere; }
.note { border-left: 4px solid #e69f00; padding: 4px 10px; margin: 10px 0; color: var(--ink); }
.sides { display: grid; gap: 0 40px; grid-template-columns: repeat(auto-fill, minmax(min(460px, 100%), 1fr)); }
.sides > div { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { color: var(--faint); font-weight: 400; font-size: 12px; }
th, td { text-align: left; padding: 2px 10px 2px 0; }
.number { text-align: right; white-space: nowrap; }
.wide { width: 28%; min-width: 80px; padding-right: 0; }
.bar { display: block; width: 100%; height: 12px; overflow: visible; }
.key { width: 10px; height: 10px; margin: 0 5px 0 14px; }
.key:first-child { margin-left: 0; }
.chart text { font: 9px ui-monospace, monospace; fill: var(--faint); }
path { stroke: var(--ink); fill: none; vector-effect: non-scaling-stroke; }
.chart path { stroke: var(--faint); }
.listing { font: 12px/1.45 ui-monospace, monospace; } .listing td { padding: 0 10px 0 0; }
.listing .text { white-space: pre-wrap; overflow-wrap: anywhere; width: 60%; }
.listing .marked { background: #56b4e933; } .faint { color: var(--faint); }
.rank { display: inline-block; width: 28px; color: var(--faint); }
.masked { fill: var(--rule); } .recovered { fill: #009e73; } .sdc { fill: #d55e00; }
.crash { fill: #0072b2; } .hang { fill: #e69f00; } .unrecovered { fill: #cc79a7; }
.neutral { fill: var(--faint); } .failures { fill: #56b4e9; }
)";

constexpr std::size_t kGroupsShown = 12;

using Panel = std::function<Markup(const Variant&)>;

/// The same view of each variant, side by side. Nothing, if no variant has anything to show.
Markup section(const Summary& summary, std::string_view title, std::string_view explanation,
               const Panel& panel) {
  Markup sides;
  bool any = false;
  for (const Variant& variant : summary.variants) {
    const Markup contents = panel(variant);
    any = any || !contents.empty();
    sides += Markup{"<div><h3>{}</h3>{}</div>\n", variant.name,
                    contents.empty() ? Markup{"<p>None.</p>"} : contents};
  }
  if (!any) return {};
  return Markup{"<h2>{}</h2><p>{}</p>\n<div class=\"sides\">\n{}</div>\n", title, explanation,
                sides};
}

Markup keyed(Verdict verdict) {
  return Markup{R"(<svg class="key"><rect width="10" height="10" class="{0}"/></svg>{0})",
                name_of(verdict)};
}

Markup outcomes_panel(const Variant& variant) {
  const Tally& tally = variant.tally;
  Markup rows;
  for (const Verdict verdict : kVerdicts) {
    rows += table_row(keyed(verdict),
                      {std::to_string(tally.count(verdict)), share_text(tally.share(verdict))},
                      interval_bar(tally.share(verdict), 1, name_of(verdict)));
  }
  return Markup{"{}<p>{} were run, and {} inferred.</p>",
                table_of("outcome", {fmt::format("of {}", tally.total()), "share"}, rows),
                variant.run(), tally.total() - variant.run()};
}

Markup extrapolation_panel(const Summary& summary, const Variant& variant, Unit unit) {
  double full = 0;
  for (const Variant& other : summary.variants)
    full = std::max(full, other.extrapolate_failures(unit).high);
  Markup rows;
  Tally all;
  const auto add = [&](const Markup& name, const Tally& tally, double space,
                       const Estimate& failures) {
    rows += table_row(name,
                      {fmt::format("{} of {}", tally.failures(), tally.total()), amount_text(space),
                       amount_text(failures)},
                      interval_bar(failures, full, "failures"));
  };
  for (const Stratum& stratum : variant.strata) {
    if (stratum.unit != unit) continue;
    add(code(stratum.target), stratum.tally, stratum.space(),
        stratum.extrapolate(stratum.tally.failures()));
    all += stratum.tally;
  }
  if (rows.empty()) return {};
  add(Markup{"<b>all</b>"}, all, variant.space(unit), variant.extrapolate_failures(unit));
  return table_of("target", {"failed", "space", "extrapolated"}, rows);
}

Panel breakdown_panel(std::string_view by) {
  return [by](const Variant& variant) {
    const std::vector<Group>& groups = variant.groups_by(by);
    Markup rows;
    for (const Group& group : std::span{groups}.first(std::min(groups.size(), kGroupsShown))) {
      const Tally& tally = group.tally;
      rows += table_row(
          ranked(rank_text(group.rank, group.tied),
                 by == "line" ? source_line(group.name) : code(group.name)),
          {fmt::format("{} of {}", tally.failures(), tally.total()), failures_text(group.failures)},
          outcome_bar(tally));
    }
    Markup panel = table_of("", {"failed", "extrapolated"}, rows);
    if (groups.size() > kGroupsShown) {
      panel += Markup{"<p>{} more are in the JSON report.</p>", groups.size() - kGroupsShown};
    }
    return panel;
  };
}

Markup times_panel(const Times& times) {
  if (times.kept.empty()) return {};
  return Markup{"{}<p>{} measured: median {}, 95th percentile {}, longest {}</p>",
                histogram(times),
                times.count,
                time_text(times.quantile(0.5)),
                time_text(times.quantile(0.95)),
                time_text(times.quantile(1))};
}

Markup examples_panel(const Variant& variant) {
  Markup rows;
  for (const Row& row : variant.examples) {
    const experiment::Result& result = row.result;
    rows += Markup{R"(<tr><td class="number">{}</td><td style="white-space:nowrap">{}</td>)"
                   "<td>{}<p>{}</p>{}</td></tr>\n",
                   result.number,
                   keyed(result.verdict),
                   code(describe_place(result)),
                   result.detail,
                   code(row.output)};
  }
  return rows.empty() ? rows : Markup{"<table>{}</table>", rows};
}

Markup introduction(const Summary& summary) {
  Markup html{"<h1>Fault-injection campaign</h1>\n"};
  for (const Variant* previous = nullptr; const Variant& variant : summary.variants) {
    if (previous == nullptr || previous->database != variant.database) {
      const std::vector<std::string> lines = describe(variant);
      html += Markup{"<h3>{}: {}</h3><p>{}.</p>\n", variant.database, code(lines.at(0)),
                     fmt::format("{}", fmt::join(lines.begin() + 1, lines.end(), ". "))};
    }
    previous = &variant;
  }
  for (const std::string& note : summary.notes) html += Markup{"<p class=\"note\">{}</p>\n", note};
  return html;
}

}  // namespace

std::string as_html(const Summary& summary) {
  Markup body = introduction(summary);
  body += answer_sections(summary);
  const auto add = [&](std::string_view title, std::string_view explanation, const Panel& panel) {
    body += section(summary, title, explanation, panel);
  };
  add("Outcomes",
      fmt::format("Brackets and whiskers are {:.0f}% Wilson intervals. Each target has an equal "
                  "share of the experiments, whatever its size.",
                  kConfidence * 100),
      outcomes_panel);
  for (const Unit unit : summary.units()) {
    add(fmt::format("Failures in the whole fault space, in {}", name_of(unit)),
        "Compare variants by these, since a share rewards padding and hides that a pair has twice "
        "the state. A failure is an sdc, a crash, a hang or an unrecovered fault.",
        [&](const Variant& variant) { return extrapolation_panel(summary, variant, unit); });
  }
  add("By register and bit",
      "A cell has the colour of its commonest outcome other than masked, the stronger the fewer "
      "were masked. A blank one was not tried. With ×4, a cell holds four bits.",
      register_map);
  add("By time and address",
      "Faults in memory, coloured likewise. A row starts at the address beside it.", memory_map);
  add("By program", "What was running when the fault struck.", breakdown_panel("program"));
  add("By function",
      "The code that first used the bad value, or that made a wrong result. Those that these "
      "experiments cannot tell apart share a rank.",
      breakdown_panel("function"));
  add("By source line", "Likewise.", breakdown_panel("line"));
  add("By variable in a register", "What the register held, as far as DWARF tells.",
      breakdown_panel("register_variable"));
  add("By variable in memory", "What these experiments hit. Brackets mark places without a name.",
      breakdown_panel("variable"));
  add("By region", "The file or the kind of memory that it hit.", breakdown_panel("region"));
  add("By register", "All bits together.", breakdown_panel("register"));
  add("Detection latency", "From the fault until the replicas diverged, or a lone guest crashed.",
      [](const Variant& variant) { return times_panel(variant.detection); });
  add("Recovery time", "From a divergence until both replicas could run again.",
      [](const Variant& variant) { return times_panel(variant.recovery); });
  add("Some failures", "twinvm campaign rerun repeats any of these by its number.", examples_panel);

  const Markup title{"{}",
                     summary.variants.empty() ? "campaign" : summary.variants.front().database};
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>TwinVM: {}</title><style>{}</style></head>
<body>
{}</body></html>
)",
                     title.html(), kStyle, body.html());
}

}  // namespace twinvm::campaign
