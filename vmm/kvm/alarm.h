#pragma once

#include <pthread.h>

#include <ctime>

#include "base/clock.h"
#include "kvm/abi.h"

namespace twinvm::kvm {

/// Kicks the thread that made it out of Vcpu::run, at a set time or on request. A kick that comes
/// while the thread is elsewhere ends its next run at once, so none is lost.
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

  /// Exposes a run to this thread's kicks while it lives.
  class Exposure {
   public:
    explicit Exposure(kvm_run& run);
    Exposure(const Exposure&) = delete;
    Exposure& operator=(const Exposure&) = delete;
    ~Exposure();

    /// The run ended for the kick, which is thereby used up.
    static void acknowledge();
  };

 private:
  pthread_t thread_;
  timer_t timer_{};
  Instant armed_ = kNever;
};

}  // namespace twinvm::kvm
