#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/campaign/store.h"
#include "tools/campaign/tally.h"

namespace twinvm::campaign {

/// What its own samples say of a candidate.
struct Standing {
  bool is_variable() const { return candidate.kind != "other"; }
  /// How many of its faults fail, of each bit at each instruction.
  Estimate failures() const { return tally.share(tally.failures()) * candidate.live; }

  experiment::Candidate candidate;
  std::uint64_t first_number = 0;  ///< Of its samples.
  std::bitset<experiment::Candidate::kSamples> sampled;
  Tally tally;
  unsigned rank = 0;  ///< As from `ranks_of`, among the variables or among the rest.
  bool tied = false;

  // Of the samples that failed.
  std::map<std::string, std::uint64_t> by_line;   ///< Or by function, for want of lines.
  std::map<std::string, std::uint64_t> by_field;  ///< Such as "[].x".
  std::optional<std::uint64_t> example;
};

/// The variables and then the rest, each with the most failures first.
std::vector<Standing> standings_in(const Store& store);

/// The numbers of the samples that would do most to settle the order. None once it is as settled as
/// it can be, or there are `most` samples.
std::vector<std::uint64_t> next_samples(std::span<const Standing> standings, std::uint64_t most);

}  // namespace twinvm::campaign
