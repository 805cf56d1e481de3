#pragma once

#include "base/clock.h"

namespace twinvm::world {

/// The guest's share of the processor time that the monitor has used. It never goes backwards,
/// however the number of replicas changes.
class ProcessorTime {
 public:
  /// Takes the time since the last reading to have been spent by so many replicas.
  Duration read(int replicas) {
    timespec time{};
    ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    share_ += (to_duration(time) - monitor_) / replicas;
    monitor_ = to_duration(time);
    return share_;
  }

  Duration last_read() const { return share_; }

 private:
  Duration monitor_{};
  Duration share_{};
};

}  // namespace twinvm::world
