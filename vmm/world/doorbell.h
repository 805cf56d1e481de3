#pragma once

#include <poll.h>

#include <list>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"

namespace twinvm::world {

/// A condition variable that can be waited for along with descriptors.
class Doorbell {
 public:
  /// Hears every ring from its construction on: make it first, then test the condition, then sleep.
  class Sleeper {
   public:
    explicit Sleeper(Doorbell& bell);
    Sleeper(const Sleeper&) = delete;
    Sleeper& operator=(const Sleeper&) = delete;
    ~Sleeper();

    /// Returns at a ring, at `limit`, when a descriptor is ready, or for no reason.
    void sleep(Instant limit, std::vector<pollfd> descriptors = {});

   private:
    Doorbell& bell_;
    std::list<Fd>::iterator event_;
  };

  Doorbell();

  void ring();

 private:
  std::mutex mutex_;
  std::list<Fd> listening_;  ///< An eventfd for each Sleeper.
  std::list<Fd> spare_;
};

}  // namespace twinvm::world
