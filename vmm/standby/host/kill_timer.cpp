#include "standby/host/kill_timer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace twinvm::standby {

KillTimer::KillTimer() {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  checked(::timer_create(CLOCK_BOOTTIME, &event, &timer_), "timer_create");
}

void KillTimer::set(Instant time) {
  itimerspec setting{};
  if (time != kNever) {
    // In this order, a stop between the two readings can only make it earlier.
    timespec now{};
    ::clock_gettime(CLOCK_BOOTTIME, &now);
    setting.it_value = to_timespec(std::max(to_duration(now) + (time - Clock::now()), 1ns));
  }
  checked(::timer_settime(timer_, TIMER_ABSTIME, &setting, nullptr), "timer_settime");
}

void KillTimer::close() {
  // A file may be the guest's too, which the standby is writing to.
  if (struct stat status{}; ::fstat(STDERR_FILENO, &status) == 0 && !S_ISREG(status.st_mode))
    say("the standby has taken over the guest, so it ends here");
  ::_exit(status::kMoved);
}

}  // namespace twinvm::standby
