#pragma once

#include <functional>
#include <thread>

#include "base/clock.h"

namespace twinvm::test {

/// Whether `holds` became true in time.
[[nodiscard]] inline bool eventually(const std::function<bool()>& holds, Duration patience = 20s,
                                     Duration pause = 5ms) {
  for (const Instant end = Clock::now() + patience; Clock::now() < end;) {
    if (holds()) return true;
    std::this_thread::sleep_for(pause);
  }
  return false;
}

}  // namespace twinvm::test
