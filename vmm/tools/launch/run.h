#pragma once

#include <functional>
#include <memory>

#include "tools/launch/options.h"
#include "world/host_world.h"

namespace twinvm::launch {

/// How erratic the speed of this host is, as Machine::Settings has it.
unsigned host_patience();

/// Makes the guest, and hands the World whatever the guest is to use.
using GuestMaker = std::function<std::unique_ptr<Guest>(HostWorld&)>;

/// Runs a guest to its end on the back end that `options` has chosen. Tells the user whatever went
/// wrong, writes the report in any case, and returns the exit status.
int run_guest(const RunOptions& options, const GuestMaker& make_guest);

/// Runs this whole command again in the nested host, for when `choose_host` says so. If that
/// host fails, the report is written from here.
int run_nested(const RunOptions& options, nested::Job job = {});

}  // namespace twinvm::launch
