#pragma once

namespace twinvm::gdb {

// The protocol has signal numbers of its own. Both give 0 for one that has no counterpart.

int to_gdb_signal(int linux_signal);
int to_linux_signal(int gdb_signal);

}  // namespace twinvm::gdb
