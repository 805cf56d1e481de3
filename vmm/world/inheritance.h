#pragma once

#include <vector>

namespace twinvm::world {

/// The descriptors that this process was started with, in order. Its own are all close-on-exec.
std::vector<int> inherited_descriptors();

/// Makes a descriptor refer to /dev/null, which closes what it was. Keeping the number taken keeps
/// a file of the monitor's from becoming its standard error, for one.
void plug_descriptor(int fd);

}  // namespace twinvm::world
