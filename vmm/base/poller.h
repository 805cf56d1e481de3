#pragma once

#include <poll.h>

#include <functional>
#include <vector>

#include "base/clock.h"

namespace twinvm {

/// One turn of an event loop: say what to watch, then wait.
class Poller {
 public:
  /// Gets poll's `revents`.
  using Handler = std::function<void(int)>;

  /// Errors and hang-ups are reported even with no `events`.
  void watch(int fd, int events, Handler handler);

  /// Calls the handlers of what is ready, in the order of watching.
  void wait_until(Instant deadline = kNever);

 private:
  std::vector<pollfd> watched_;
  std::vector<Handler> handlers_;
};

}  // namespace twinvm
