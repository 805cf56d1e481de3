#pragma once

// A booted guest's whole state as one stream, for a manager that keeps the stream and looks after
// the disks itself. The guest must be paused.

#include "engine/checkpoint/capture.h"
#include "storage/durable/checkpoint.h"
#include "world/host_world.h"

namespace twinvm::durable {

void send_guest(const Fd& to, const Still& still, state::Origin origin, HostWorld& host);

/// The replica holds parts of two guests, and must not run.
class HalfLoaded : public Error {
 public:
  using Error::Error;
};

/// Replaces a guest of the same shape, which has never run. Returns whether the one that was sent
/// was in reliable mode.
bool receive_guest(const Fd& from, Replica& replica, const Guest& guest, HostWorld& host);

}  // namespace twinvm::durable
