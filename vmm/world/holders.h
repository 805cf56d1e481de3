#pragma once

// Which other processes use a file, as far as /proc shows them.

#include <map>
#include <string>
#include <vector>

#include "world/file.h"

namespace twinvm::world {

struct Holders {
  std::string name;  ///< The last part of the file's path.
  bool open = false;
  bool writing = false;
  std::vector<std::string> mappers;  ///< Their folders in /proc.
};

/// Fills in all but the names. It reads every process's descriptors and mappings, which is slow.
void find_holders(std::map<Identity, Holders>& files);

/// Whether some thread of these processes is running, or ready to.
bool any_runs(const std::vector<std::string>& processes);

}  // namespace twinvm::world
