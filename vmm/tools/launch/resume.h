#pragma once

#include "tools/launch/options.h"
#include "world/host_world.h"

namespace twinvm::launch {

struct ResumeOptions {
  RunOptions run;
  RunOptions::Resume resume;
  std::string directory;
};

int resume(const ResumeOptions& given);

// What a standby needs too.

/// Keeps the network that the guest had, unless `options` has another.
void recall_network(RunOptions& options, const std::string& network, const Arguments& forwards);

/// Opens the guest's disks again, and hands them and any `frames` to the World.
void adopt_devices(const world::SavedWorld& saved, Fd frames, HostWorld& host);

}  // namespace twinvm::launch
