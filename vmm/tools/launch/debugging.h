#pragma once

#include "storage/replay/replay.h"
#include "tools/gdb/replayed.h"
#include "tools/launch/options.h"

namespace twinvm::launch {

/// Gives `settings` the prelude that serves gdb, if --gdb is given.
void add_debugger(const RunOptions& options, Guest& guest, Host& host, Machine::Settings& settings);

/// Serves gdb with a replay that has not begun. Gives an outcome if the replay is not to go on.
std::optional<Outcome> debug_replay(const RunOptions& options, replay::Replay& replay,
                                    gdb::Trapper& trapper);

/// Serves gdb with a program's recording, and prints what that writes. Without an address it starts
/// gdb itself.
void debug_recording(const cpu::System& system, replay::Recording& recording,
                     const std::string& address, const std::string& process,
                     const std::optional<gdb::Landmark>& landmark);

/// Hands gdb's listening socket to the nested host. The result must live while the job runs.
std::shared_ptr<void> hand_over_debugger(const RunOptions& options, nested::Job& job);

}  // namespace twinvm::launch
