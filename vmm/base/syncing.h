#pragma once

// The kernel does not pass sync or syncfs on to a FUSE server, and so not from the nested host to
// the real one. The server there takes an fsync of the root for them, which these add.

namespace twinvm {

void sync_everything();

/// As syncfs.
int sync_file_system(int fd);

}  // namespace twinvm
