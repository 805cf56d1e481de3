#pragma once

#include <ctime>

#include "standby/surroundings.h"

namespace twinvm::standby {

/// A timer of the kernel's that sends SIGKILL, which ends even a process that is stopped. It counts
/// the time for which the host is suspended. If it is set, it outlasts this object.
class KillTimer final : public Fence {
 public:
  KillTimer();

  void set(Instant time) override;
  void close() override;

 private:
  timer_t timer_{};
};

}  // namespace twinvm::standby
