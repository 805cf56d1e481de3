#pragma once

#include <poll.h>

#include <vector>

#include "world/handles.h"
#include "world/output.h"
#include "world/sockets/host_sockets.h"
#include "world/world.h"

namespace twinvm::world {

/// What poll would tell the guest now: the host's answer, amended by what was put back and by what
/// is queued.
class Readiness {
 public:
  Readiness(const Handles& handles, const Output& output, const HostSockets& sockets,
            const std::vector<PollEntry>& wanted);

  /// In the order asked.
  const std::vector<PollEntry>& ready() const { return ready_; }
  bool any() const;

  /// What to sleep on until the host's answer changes.
  const std::vector<pollfd>& descriptors() const { return descriptors_; }

 private:
  void add(const ChannelPtr& channel, const Output& output, PollEntry wanted);

  std::vector<PollEntry> ready_;
  std::vector<pollfd> descriptors_;
  std::vector<ChannelPtr> channels_;  ///< Keeps the descriptors open.
};

}  // namespace twinvm::world
