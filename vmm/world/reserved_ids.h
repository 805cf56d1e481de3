#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <map>
#include <memory>

#include "world/request.h"

namespace twinvm::world {

/// Keeps process ids from the host, each by a thread that does nothing. So no process of the
/// guest's has the id of another that is alive, and a lock file that names one is not taken for
/// stale.
class ReservedIds {
 public:
  ReservedIds() = default;
  ReservedIds(const ReservedIds&) = delete;
  ReservedIds& operator=(const ReservedIds&) = delete;
  ~ReservedIds();

  /// Returns the id, or -EAGAIN.
  std::int64_t reserve();
  /// It may be one that was never reserved here.
  void release(std::int64_t id);

 private:
  struct Keeper {
    pthread_t thread{};
    sem_t dismissal{};
  };

  std::map<std::int64_t, std::unique_ptr<Keeper>> keepers_;
};

}  // namespace twinvm::world
