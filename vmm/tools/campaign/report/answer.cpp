#include "tools/campaign/report/answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/units.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

/// Lines move from build to build, so "heap of main (solver.c:12)" is known as "heap of main".
std::string stem_of(const experiment::Candidate& candidate) {
  return candidate.kind == "heap" ? candidate.name.substr(0, candidate.name.rfind(" ("))
                                  : candidate.name;
}

/// The variables of each stem, in the order of their lines.
std::map<std::string, std::vector<const Standing*>> by_stem(const Answer& answer) {
  std::map<std::string, std::vector<const Standing*>> stems;
  for (const Standing& standing : answer.variables())
    stems[stem_of(standing.candidate)].push_back(&standing);
  for (auto& [stem, all] : stems) {
    std::ranges::sort(all, {}, [](const Standing* each) {
      return std::pair{split_source(each->candidate.source), each->candidate.name};
    });
  }
  return stems;
}

std::string line_of(const Answer& answer, const Standing& standing) {
  const auto [path, number] = split_source(standing.candidate.source);
  const std::vector<std::string> lines =
      lines_of(answer.sources.contains(path) ? answer.sources.at(path) : "");
  return number - 1 < lines.size() ? std::string{trim(lines[number - 1])} : "";
}

/// Rivals, with what tells them from the others of their stem.
struct Match : Rivals {
  std::string line;
  std::size_t builds = 0;  ///< That have been entered.
};

/// Allocations whose lines read the same are matched first, and the rest in their order.
void enter_build(std::vector<Match>& matches, std::vector<const Standing*> standings,
                 std::span<const Answer> answers, std::size_t build) {
  const bool alone = standings.size() == 1 && matches.size() <= 1;
  for (const bool by_text : {true, false}) {
    std::erase_if(standings, [&](const Standing* standing) {
      const std::string line = alone ? "" : line_of(answers[build], *standing);
      auto match = std::ranges::find_if(matches, [&](const Match& each) {
        return each.builds <= build && (!by_text || each.line == line);
      });
      if (match == matches.end() && by_text) return false;
      if (match == matches.end())
        match = matches.insert(
            match, {{standing->candidate.name, std::vector<Estimate>(answers.size())}, line});
      match->failures[build] = standing->failures();
      match->builds = build + 1;
      return true;
    });
  }
}

}  // namespace

std::string rank_text(unsigned rank, bool tied) {
  return rank == 0 ? "-" : fmt::format("{}{}", rank, tied ? "=" : "");
}

std::string failures_text(const Estimate& failures) {
  return failures.value == 0 && failures.high > 0
             ? fmt::format("none seen (0-{})", amount_text(failures.high))
             : amount_text(failures);
}

std::string commonest(const std::map<std::string, std::uint64_t>& counts) {
  constexpr std::size_t kShown = 2;
  std::vector<std::pair<std::string, std::uint64_t>> all{counts.begin(), counts.end()};
  std::ranges::stable_sort(all, std::greater{}, &std::pair<std::string, std::uint64_t>::second);
  std::string text;
  for (std::size_t i = 0; i < std::min(all.size(), kShown); ++i) {
    text += (i == 0 ? "" : ", ") + all[i].first.substr(all[i].first.rfind('/') + 1);
  }
  return all.size() > kShown ? text + ", ..." : text;
}

std::string title_of(const Standing& standing) {
  return standing.by_field.empty()
             ? standing.candidate.name
             : fmt::format("{} (in {})", standing.candidate.name, commonest(standing.by_field));
}

std::string describe_unranked(const Answer& answer) {
  const std::span<const Standing> all = answer.variables();
  const auto first = std::ranges::find(all, 0U, &Standing::rank);
  if (first == all.end()) return {};
  return fmt::format("No failure was seen in {} more that {} read. At most there may be {}, in {}.",
                     all.end() - first, all.end() - first == 1 ? "is" : "are",
                     amount_text(first->failures().high), first->candidate.name);
}

std::string Rivals::change() const {
  const Estimate before = failures.front(), after = failures.back();
  if (after.high == 0 && before.low > 0) return "gone";
  if (before.high == 0 && after.low > 0) return "new";
  if (after.high < before.low)
    return fmt::format("at least {}x fewer", amount_text(before.low / after.high));
  return after.low > before.high
             ? fmt::format("at least {}x more", amount_text(after.low / before.high))
             : "no clear change";
}

std::vector<Rivals> compare_builds(std::span<const Answer> answers) {
  if (answers.size() < 2 ||
      std::ranges::any_of(answers, [](const Answer& each) { return each.standings.empty(); }))
    return {};
  std::map<std::string, std::vector<Match>> stems;
  for (std::size_t build = 0; build < answers.size(); ++build) {
    for (const auto& [stem, standings] : by_stem(answers[build]))
      enter_build(stems[stem], standings, answers, build);
  }
  const auto most = [](const Rivals& rivals) {
    return std::ranges::max(rivals.failures, {}, &Estimate::value).value;
  };
  std::vector<Rivals> all;
  for (const auto& [stem, matches] : stems)
    std::ranges::copy_if(matches, std::back_inserter(all), most);
  std::ranges::stable_sort(all, std::greater{}, most);

  Rivals sum{"all of these"};
  for (std::size_t build = 0; build < answers.size(); ++build) {
    std::vector<Estimate> parts;
    parts.reserve(all.size());
    for (const Rivals& rivals : all) parts.push_back(rivals.failures[build]);
    sum.failures.push_back(sum_of(parts));
  }
  if (!all.empty()) all.push_back(std::move(sum));
  return all;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    std::string line;
    for (const char letter : text.substr(start, end - start))
      line += letter == '\t' ? "    " : letter == '\r' ? "" : std::string(1, letter);
    lines.push_back(printable(line));
  }
  return lines;
}

std::pair<std::string, std::size_t> split_source(const std::string& source) {
  const std::size_t colon = source.rfind(':');
  std::size_t line = 0;
  if (colon != std::string::npos)
    std::from_chars(&source[colon + 1], source.data() + source.size(), line);
  return {source.substr(0, colon), line};
}

}  // namespace twinvm::campaign
