#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "engine/machine/mode.h"
#include "tools/experiment/result.h"

namespace twinvm::campaign {

using experiment::Verdict;

inline constexpr std::array kVerdicts{Verdict::masked, Verdict::recovered, Verdict::sdc,
                                      Verdict::crash,  Verdict::hang,      Verdict::unrecovered};

/// Whether the guest's user was let down.
constexpr bool is_failure(Verdict verdict) {
  return verdict != Verdict::masked && verdict != Verdict::recovered;
}

/// One experiment as it is kept.
struct Row {
  Mode mode = Mode::reliable;
  std::int64_t golden = 0;    ///< Which of the database's golden runs it started from.
  experiment::Result result;  ///< Without its output.
  std::string output;         ///< A little of that, from where it went wrong.
};

Row make_row(Mode mode, std::int64_t golden, const experiment::Output& golden_output,
             experiment::Result result);

/// A column of a row. The database, CSV and JSON all have the same ones.
struct Cell {
  using Value = std::variant<std::monostate, std::int64_t, VirtualAddress, std::string>;

  std::string_view name;
  Value value;  ///< Text is printable.
};

std::vector<Cell> cells_of(const Row& row);

}  // namespace twinvm::campaign
