#include "kvm/alarm.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace twinvm::kvm {
namespace {

// A signal handler has no other way to its thread's state.
thread_local std::atomic<kvm_run*> exposed_run = nullptr;
thread_local std::atomic<bool> kicked = false;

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
  kicked = true;
  if (kvm_run* run = exposed_run) run->immediate_exit = 1;
}

}  // namespace

Alarm::Alarm() : thread_(::pthread_self()) {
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
  if (when == kNever || (armed_ <= when && armed_ > Clock::now())) return;
  armed_ = when;
  // A time of zero would disarm the timer.
  const itimerspec setting{.it_interval = to_timespec(kRepeat),
                           .it_value = to_timespec(std::max(when.time_since_epoch(), 1ns))};
  checked(::timer_settime(timer_, TIMER_ABSTIME, &setting, nullptr), "timer_settime");
}

void Alarm::kick() const { ::pthread_kill(thread_, kKickSignal); }

bool Alarm::leave_guest() {
  on_kick(kKickSignal);
  return exposed_run != nullptr;
}

Alarm::Exposure::Exposure(kvm_run& run) {
  run.immediate_exit = 0;
  exposed_run = &run;
  if (kicked) run.immediate_exit = 1;
}

Alarm::Exposure::~Exposure() { exposed_run = nullptr; }

void Alarm::Exposure::acknowledge() { kicked = false; }

}  // namespace twinvm::kvm
