#pragma once

#include "cli/run_options.h"

namespace twinvm::cli {

/// Gives `settings` the prelude that serves gdb, if --gdb is given.
void add_debugger(const RunOptions& options, Guest& guest, Host& host, Machine::Settings& settings);

/// Hands gdb's listening socket to the nested host. The result must live while the job runs.
std::shared_ptr<void> hand_over_debugger(const RunOptions& options, nested::Job& job);

}  // namespace twinvm::cli
