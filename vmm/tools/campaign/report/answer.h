// What to protect, in words that the table, the page and JSON share.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/campaign/report/summary.h"

namespace twinvm::campaign {

/// "2", "2=" for one that is tied, or "-".
std::string rank_text(unsigned rank, bool tied);
/// Where no sample has failed, it gives the bound.
std::string failures_text(const Estimate& failures);
/// The lines or fields with the most failures, such as "solver.c:12, solver.c:40".
std::string commonest(const std::map<std::string, std::uint64_t>& counts);
/// "grid", or "particles (in [].x, [].y)".
std::string title_of(const Standing& standing);
/// What the variables without a failure may hold at most. Empty if there are none.
std::string describe_unranked(const Answer& answer);

/// One variable in each of several builds. A build that lacks it, or never reads it, has zero.
struct Rivals {
  std::string name;
  std::vector<Estimate> failures;  ///< By Answer.

  /// From the first build to the last, such as "at least 12x fewer".
  std::string change() const;
};

/// The variables that fail in any build, and last the sum of all that do. None for a single build.
std::vector<Rivals> compare_builds(std::span<const Answer> answers);

/// The lines of a file, made printable.
std::vector<std::string> lines_of(std::string_view text);
/// FILE and LINE. The line is 0 if there is none.
std::pair<std::string, std::size_t> split_source(const std::string& source);

}  // namespace twinvm::campaign
