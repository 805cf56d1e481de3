#pragma once

#include <utility>

#include "base/usage.h"

namespace twinvm::world {

/// The guest's share of the processor time that the monitor has used. It never goes backwards,
/// however the number of replicas changes.
class ProcessorTime {
 public:
  /// Takes the time since the last reading to have been spent by so many replicas.
  Duration read(int replicas) {
    const Duration now = process_cpu_time();
    share_ += (now - std::exchange(monitor_, now)) / replicas;
    return share_;
  }

  Duration last_read() const { return share_; }

 private:
  Duration monitor_{};
  Duration share_{};
};

}  // namespace twinvm::world
