#pragma once

#include <map>

#include "support/command.h"
#include "support/scratch.h"

namespace twinvm::test {

struct Partition {
  std::string type;                          ///< ext4, xfs, btrfs or vfat. Empty for none.
  std::map<std::string, std::string> files;  ///< By their paths, which start with no slash.
  std::string uuid;
};

/// Makes a sparse raw image, with no privileges. `table` is "gpt", "dos", or empty for a disk that
/// is one file system.
std::string make_image(const Scratch& scratch, const std::string& name, const std::string& table,
                       const std::vector<Partition>& partitions);

/// Runs a program that must succeed, and gives its output.
std::string must_run(const Command& command);

}  // namespace twinvm::test
