#include "tools/gdb/signals.h"

#include <algorithm>
#include <array>
#include <csignal>

namespace twinvm::gdb {
namespace {

/// In the order of gdb's numbers.
constexpr std::array kSignalsOfGdb{0,        SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP,   SIGABRT,
                                   0,        SIGFPE,  SIGKILL, SIGBUS,  SIGSEGV, SIGSYS,    SIGPIPE,
                                   SIGALRM,  SIGTERM, SIGURG,  SIGSTOP, SIGTSTP, SIGCONT,   SIGCHLD,
                                   SIGTTIN,  SIGTTOU, SIGIO,   SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF,
                                   SIGWINCH, 0,       SIGUSR1, SIGUSR2, SIGPWR};

}  // namespace

int to_gdb_signal(int linux_signal) {
  const auto* found = std::ranges::find(kSignalsOfGdb, linux_signal);
  return found == kSignalsOfGdb.end() ? 0 : static_cast<int>(found - kSignalsOfGdb.begin());
}

int to_linux_signal(int gdb_signal) {
  return gdb_signal > 0 && gdb_signal < std::ssize(kSignalsOfGdb) ? kSignalsOfGdb.at(gdb_signal)
                                                                  : 0;
}

}  // namespace twinvm::gdb
