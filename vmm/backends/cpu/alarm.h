#pragma once

#include <pthread.h>

#include <cstdint>
#include <ctime>

#include "base/clock.h"

namespace twinvm::cpu {

/// Kicks the thread that made it out of Vcpu::run, at a set time or on request. A kick that comes
/// while the thread is elsewhere ends its next run at once, so none is lost. A thread has one at
/// most.
class Alarm {
 public:
  Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm();

  /// Makes sure of a kick no later than `when`. An earlier one may still come.
  void set(Instant when);

  /// Kicks now. Any thread may call this.
  void kick() const;

  /// For a signal handler: kicks the calling thread, and says whether that is in Vcpu::run.
  static bool leave_guest();

  /// Exposes a run to this thread's kicks while it lives: `flag` is 1 once there is one.
  class Exposure {
   public:
    explicit Exposure(std::uint8_t& flag);
    Exposure(const Exposure&) = delete;
    Exposure& operator=(const Exposure&) = delete;
    ~Exposure();

    /// The run ended for the kick, which is thereby used up.
    static void acknowledge();

    /// When this thread's alarm is due, or was last.
    static Instant next_kick();
  };

 private:
  pthread_t thread_;
  timer_t timer_{};
};

}  // namespace twinvm::cpu
