#pragma once

#include "backends/nested/protocol.h"

namespace twinvm::nested {

/// What a child of this process would inherit.
Heritage current_heritage();

/// Takes on all but the environment and the directory. It is safe between fork and exec, and
/// returns false if a system call failed.
bool adopt(const Heritage& heritage);

}  // namespace twinvm::nested
