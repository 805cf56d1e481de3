#pragma once

#include "base/fd.h"

namespace twinvm::nested::files {

/// Inside the nested host: makes the files that a Server offers over `port` this process's root.
/// Threads relay for it until the process ends.
void enter_served_root(Fd port);

}  // namespace twinvm::nested::files
