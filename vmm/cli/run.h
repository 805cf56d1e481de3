#pragma once

#include <functional>
#include <memory>

#include "cli/run_options.h"
#include "world/host_world.h"

namespace twinvm::cli {

/// Makes the guest, and hands the World whatever the guest is to use.
using GuestMaker = std::function<std::unique_ptr<Guest>(HostWorld&)>;

/// Runs a guest to its end on this host's KVM. Tells the user whatever went wrong, writes the
/// report in any case, and returns the exit status.
int run_guest(const RunOptions& options, const GuestMaker& make_guest);

}  // namespace twinvm::cli
