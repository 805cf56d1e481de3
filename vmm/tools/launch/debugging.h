#pragma once

#include "storage/replay/replay.h"
#include "tools/gdb/trapper.h"
#include "tools/launch/options.h"

namespace twinvm::launch {

/// Gives `settings` the prelude that serves gdb, if --gdb is given.
void add_debugger(const RunOptions& options, Guest& guest, Host& host, Machine::Settings& settings);

/// Serves gdb with a replay that has not begun. Gives an outcome if the replay is not to go on.
std::optional<Outcome> debug_replay(const RunOptions& options, replay::Replay& replay,
                                    gdb::Trapper& trapper);

/// Hands gdb's listening socket to the nested host. The result must live while the job runs.
std::shared_ptr<void> hand_over_debugger(const RunOptions& options, nested::Job& job);

}  // namespace twinvm::launch
