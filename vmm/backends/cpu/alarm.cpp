#include "backends/cpu/alarm.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace twinvm::cpu {
namespace {

// A signal handler has no other way to its thread's state.
thread_local std::atomic<std::uint8_t*> exposed_flag = nullptr;
thread_local std::atomic<bool> kick_waits = false;
thread_local Instant armed = kNever;

// Ignored by default and not queued, so a late kick is harmless and many kicks are one.
constexpr int kKickSignal = SIGURG;

// ThreadSanitizer puts signal handlers off until the thread's next call has returned. If that call
// runs the guest, it takes another signal to end it.
#ifdef __SANITIZE_THREAD__
constexpr Duration kRepeat = 2ms;
#else
constexpr Duration kRepeat{};
#endif

void on_kick(int /*signal*/) {
  kick_waits = true;
  if (std::uint8_t* flag = exposed_flag) *flag = 1;
}

}  // namespace

Alarm::Alarm() : thread_(::pthread_self()) {
  armed = kNever;
  struct sigaction action {};
  action.sa_handler = on_kick;
  action.sa_flags = SA_RESTART;
  checked(::sigaction(kKickSignal, &action, nullptr), "sigaction");

  sigset_t kick_only;
  sigemptyset(&kick_only);
  sigaddset(&kick_only, kKickSignal);
  ::pthread_sigmask(SIG_UNBLOCK, &kick_only, nullptr);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kKickSignal;
  event._sigev_un._tid = ::gettid();
  checked(::timer_create(CLOCK_MONOTONIC, &event, &timer_), "timer_create");
}

Alarm::~Alarm() { ::timer_delete(timer_); }

void Alarm::set(Instant when) {
  if (when == kNever || (armed <= when && armed > Clock::now())) return;
  armed = when;
  // A time of zero would disarm the timer.
  const itimerspec setting{.it_interval = to_timespec(kRepeat),
                           .it_value = to_timespec(std::max(when.time_since_epoch(), 1ns))};
  checked(::timer_settime(timer_, TIMER_ABSTIME, &setting, nullptr), "timer_settime");
}

void Alarm::kick() const { ::pthread_kill(thread_, kKickSignal); }

bool Alarm::leave_guest() {
  on_kick(kKickSignal);
  return exposed_flag != nullptr;
}

Alarm::Exposure::Exposure(std::uint8_t& flag) {
  flag = 0;
  exposed_flag = &flag;
  if (kick_waits) flag = 1;
}

Alarm::Exposure::~Exposure() { exposed_flag = nullptr; }

void Alarm::Exposure::acknowledge() { kick_waits = false; }

Instant Alarm::Exposure::next_kick() { return armed; }

}  // namespace twinvm::cpu
