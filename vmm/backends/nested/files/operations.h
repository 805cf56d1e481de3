#pragma once

#include "backends/nested/files/fuse.h"
#include "backends/nested/files/locks.h"
#include "backends/nested/files/nodes.h"

namespace twinvm::nested::files {

/// What the operations work on. It is the session's user data.
struct Served {
  Nodes nodes;
  Locks locks{nodes};
  std::map<int, Fd> open_files;
  bool uncached = false;
};

/// Passes each request to the host's own file systems, which check it against this user's rights.
fuse_lowlevel_ops operations();

}  // namespace twinvm::nested::files
