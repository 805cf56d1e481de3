#pragma once

#include "tools/inject/flip.h"
#include "world/disk/disk.h"
#include "world/host.h"

namespace twinvm::inject {

/// All that a fault can hit, besides the replicas.
struct Surroundings {
  Guest& guest;
  Host& host;
  ras::Disks& disks;
};

/// Throws an Error if the guest lacks the device that a fault names.
void check_device(const Fault& fault, const Surroundings& surroundings);

/// Makes a device go wrong, `count` times.
void upset_device(const Fault& fault, std::uint64_t count, const Surroundings& surroundings);

/// Tells the replica of a memory error, as the host's SIGBUS does. No page of the host's is really
/// poisoned. Returns nothing if that cannot be done at the moment.
std::optional<Landing> poison(const Fault& fault, const Victim& victim);

}  // namespace twinvm::inject
