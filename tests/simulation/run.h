#pragma once

#include <map>
#include <string>

#include "base/checksum.h"

namespace twinvm::simulation {

/// How often each branch was taken, by what the engine has said of it.
using Marks = std::map<std::string, std::uint64_t>;

struct Result {
  Checksum trace = 0;
  std::uint64_t faults = 0;
};

/// Runs one guest to its end under all that the seed brings. A violation ends the process.
Result simulate(std::uint64_t seed, Marks& marks, bool verbose);

}  // namespace twinvm::simulation
