#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "world/request.h"

namespace twinvm {

/// A platform's only door to the host.
class World {
 public:
  virtual ~World() = default;

  /// May throw to abandon the exit in hand, so a platform lets every exception pass.
  virtual Reply call(Request request) = 0;
};

/// When a platform next wants to attend to the World. An OutsideEvent is always a reason.
struct Wakeup {
  struct Interest {
    Handle handle = Handle::none;
    short events = 0;  ///< As for poll.

    bool operator==(const Interest&) const = default;
    void serialize(auto& archive) { archive(handle, events); }
  };

  Instant deadline = kNever;  ///< On the World's CLOCK_MONOTONIC.
  std::vector<Interest> interests;

  bool operator==(const Wakeup&) const = default;
  void serialize(auto& archive) { archive(deadline, interests); }
};

}  // namespace twinvm
