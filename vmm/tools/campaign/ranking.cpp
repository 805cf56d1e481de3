#include "tools/campaign/ranking.h"

#include <algorithm>

namespace twinvm::campaign {
namespace {

using experiment::Candidate;

constexpr std::uint64_t kSamplesAtOnce = 8;
/// Only so many of the first places are worth settling, and only to this part of their values.
constexpr std::size_t kPlacesToSettle = 10;
constexpr double kTiedEnough = 0.05, kApartEnough = 0.2;

/// "[3].x" gives "[].x". An offset in a block of unknown type gives nothing.
std::string without_indices(std::string_view element) {
  std::string field;
  for (bool in_index = false; const char letter : element) {
    in_index = letter == '[' || (in_index && letter != ']');
    if (!in_index || letter == '[') field += letter;
  }
  return field.find('.') == std::string::npos ? "" : field;
}

/// Those with failures whose place or value is in doubt, and then those that could yet come among
/// them.
std::vector<const Standing*> contenders_in(std::span<const Standing> standings) {
  std::vector<const Standing*> placed, unplaced;
  double last_place = 0;
  for (std::size_t places = 0; const Standing& standing : standings) {
    const Estimate failures = standing.failures();
    const bool counts = standing.rank != 0 && standing.is_variable() && ++places <= kPlacesToSettle;
    if (counts) last_place = failures.low;
    if (standing.sampled.all() || !standing.is_variable()) continue;
    if (counts && failures.margin() > failures.value * (standing.tied ? kTiedEnough : kApartEnough))
      placed.push_back(&standing);
    if (!counts && failures.high > last_place) unplaced.push_back(&standing);
  }
  // The nearer that a bound is to the last place, the fewer samples it takes to bring it below.
  std::ranges::sort(unplaced, {}, [](const Standing* each) {
    return std::pair{each->tally.total(), each->candidate.live};
  });
  unplaced.resize(std::min(unplaced.size(), std::max<std::size_t>(placed.size(), 2)));
  placed.insert(placed.end(), unplaced.begin(), unplaced.end());
  return placed;
}

}  // namespace

std::vector<Standing> standings_in(const Store& store) {
  std::vector<Standing> standings;
  for (Candidate& candidate : store.candidates()) {
    standings.push_back(
        {std::move(candidate), Candidate::kFirstNumber + standings.size() * Candidate::kSamples});
  }
  const auto take = [&](const Row& row) {
    const experiment::Result& result = row.result;
    Standing& standing = standings[(result.number - Candidate::kFirstNumber) / Candidate::kSamples];
    standing.sampled.set(result.number - standing.first_number);
    standing.tally.add(result.verdict);
    if (!is_failure(result.verdict)) return;
    const std::string& line =
        result.reader.source.empty() ? result.reader.symbol : result.reader.source;
    if (!line.empty()) ++standing.by_line[line];
    if (const std::string field = without_indices(result.element); !field.empty())
      ++standing.by_field[field];
    standing.example = standing.example.value_or(result.number);
  };
  store.each_row(Mode::performance, take, Candidate::kFirstNumber,
                 Candidate::kFirstNumber + standings.size() * Candidate::kSamples);

  std::ranges::stable_sort(standings, std::greater{}, [](const Standing& each) {
    return std::tuple{each.is_variable(), each.failures().value, each.failures().high};
  });
  const auto rest = std::ranges::partition_point(standings, &Standing::is_variable);
  give_ranks(std::span{standings.begin(), rest}, &Standing::failures);
  give_ranks(std::span{rest, standings.end()}, &Standing::failures);
  return standings;
}

std::vector<std::uint64_t> next_samples(std::span<const Standing> standings, std::uint64_t most) {
  std::uint64_t spent = 0;
  for (const Standing& standing : standings) spent += standing.tally.total();
  std::vector<std::uint64_t> numbers;
  const auto add = [&](const Standing& standing, std::uint64_t count) {
    for (std::size_t i = 0; i < Candidate::kSamples && count != 0 && spent + numbers.size() < most;
         ++i) {
      if (standing.sampled[i]) continue;
      numbers.push_back(standing.first_number + i);
      --count;
    }
  };

  // Half of the samples at most go to a first look at each variable, and then at the largest of the
  // rest.
  const std::uint64_t variables = std::ranges::count_if(standings, &Standing::is_variable);
  const std::uint64_t each =
      std::clamp<std::uint64_t>(most / 2 / (variables + kPlacesToSettle), 1, kSamplesAtOnce);
  std::vector<const Standing*> by_size;
  for (const Standing& standing : standings) by_size.push_back(&standing);
  std::ranges::stable_sort(by_size, std::greater{}, [](const Standing* one) {
    return std::pair{one->is_variable(), one->candidate.live};
  });
  by_size.resize(
      std::min<std::size_t>({by_size.size(), variables + kPlacesToSettle, most / 2 / each + 1}));
  for (const Standing* standing : by_size)
    add(*standing, each - std::min(each, standing->tally.total()));

  for (const Standing* standing :
       numbers.empty() ? contenders_in(standings) : std::vector<const Standing*>{})
    add(*standing, kSamplesAtOnce);
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace twinvm::campaign
