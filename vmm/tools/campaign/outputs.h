#pragma once

#include <string>
#include <vector>

#include "tools/experiment/result.h"

namespace twinvm::campaign {

/// What was written to one stream or file, by offset.
using Pieces = std::map<std::uint64_t, Bytes>;

const Pieces& written_to(const experiment::Output& output, const std::string& name);

/// Where a stream or file first differs from the golden one.
struct Deviation {
  std::string name;
  std::uint64_t offset = 0;
  /// The bytes around that place, made printable.
  std::string golden;
  std::string faulty;
};

/// One for each stream or file that differs, stdout first.
std::vector<Deviation> deviations(const experiment::Output& golden,
                                  const experiment::Output& faulty);

}  // namespace twinvm::campaign
