#include "tools/campaign/outputs.h"

#include <algorithm>
#include <set>

#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

/// From the start of the line that holds `index`, if that is near.
std::string excerpt(ByteView bytes, std::size_t index) {
  constexpr std::size_t kBefore = 40;
  constexpr std::size_t kLength = 100;
  const std::string_view text = text_of(bytes);
  const std::size_t line = text.substr(0, index).rfind('\n') + 1;
  return printable(text.substr(std::max(line, index - std::min(index, kBefore)), kLength));
}

Deviation first_deviation(const std::string& name, const Pieces& golden, const Pieces& faulty) {
  const auto [ours, theirs] = std::ranges::mismatch(golden, faulty);
  const std::uint64_t offset = std::min(ours == golden.end() ? UINT64_MAX : ours->first,
                                        theirs == faulty.end() ? UINT64_MAX : theirs->first);
  const auto piece_of = [&](const Pieces& pieces) {
    return pieces.contains(offset) ? ByteView{pieces.at(offset)} : ByteView{};
  };
  const ByteView right = piece_of(golden);
  const ByteView wrong = piece_of(faulty);
  const std::size_t index = std::ranges::mismatch(right, wrong).in1 - right.begin();
  return {name, offset + index, excerpt(right, index), excerpt(wrong, index)};
}

}  // namespace

const Pieces& written_to(const experiment::Output& output, const std::string& name) {
  static const Pieces kNothing;
  return output.written.contains(name) ? output.written.at(name) : kNothing;
}

std::vector<Deviation> deviations(const experiment::Output& golden,
                                  const experiment::Output& faulty) {
  std::set<std::string> names;
  for (const auto& written : golden.written) names.insert(written.first);
  for (const auto& written : faulty.written) names.insert(written.first);
  std::vector<Deviation> found;
  for (const std::string& name : names) {
    const Pieces& right = written_to(golden, name);
    const Pieces& wrong = written_to(faulty, name);
    if (right == wrong) continue;
    found.insert(name == "stdout" ? found.begin() : found.end(),
                 first_deviation(name, right, wrong));
  }
  return found;
}

}  // namespace twinvm::campaign
