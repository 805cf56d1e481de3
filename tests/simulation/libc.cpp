// The parts of the C library through which the engine meets threads, time and cores. The dynamic
// linker prefers these to the real ones, also for the C++ library. Outside a run there is one
// thread, and no lock is ever contended.
#include <linux/futex.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>

#include "simulation/scheduler.h"

namespace {

using namespace twinvm;
using simulation::Fibre;
using simulation::host;

/// Thread ids start above any that a process can have, and the process's id means the first.
constexpr pid_t kFirstThread = 1 << 23;

bool simulating() { return simulation::Scheduler::current != nullptr; }

Fibre& fibre_of(pid_t thread) {
  return thread == 0 ? host().self() : *host().find(std::max(thread - kFirstThread, 1));
}

void take(pthread_mutex_t* mutex) {
  while (std::exchange(mutex->__data.__lock, 1) != 0) host().wait(mutex);
}

void release(pthread_mutex_t* mutex) {
  mutex->__data.__lock = 0;
  if (simulating()) host().wake(mutex);
}

int wait_for_signal(pthread_cond_t* condition, pthread_mutex_t* mutex, Instant until) {
  release(mutex);
  host().wait(condition, until);
  take(mutex);
  return host().now() >= until ? ETIMEDOUT : 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
extern "C" {

// ---- Threads

int pthread_create(pthread_t* thread, const pthread_attr_t* /*attributes*/, void* (*start)(void*),
                   void* argument) noexcept {
  *thread = host().spawn([=] { start(argument); }).id;
  host().tick();
  return 0;
}

int pthread_join(pthread_t thread, void** /*result*/) {
  for (Fibre* fibre = nullptr; (fibre = host().find(static_cast<int>(thread))) && !fibre->ended;) {
    host().wait(fibre);
  }
  return 0;
}

pthread_t pthread_self() noexcept { return simulating() ? host().self().id : 0; }
pid_t gettid() noexcept { return kFirstThread + static_cast<pid_t>(pthread_self()); }

int __cxa_thread_atexit_impl(void (*destructor)(void*), void* object, void* /*module*/) {
  if (simulating()) host().self().destructors.emplace_back([=] { destructor(object); });
  return 0;
}

// ---- Waiting

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  if (!simulating()) return 0;
  host().tick();
  take(mutex);
  return 0;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  release(mutex);
  if (simulating()) host().tick();
  return 0;
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return wait_for_signal(condition, mutex, kNever);
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t /*clock*/,
                           const timespec* until) {
  return wait_for_signal(condition, mutex, Instant{to_duration(*until)});
}

int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  host().wake(condition);
  return 0;
}

int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  return pthread_cond_broadcast(condition);
}

/// A future's whole task runs within this.
int pthread_once(pthread_once_t* state, void (*routine)()) {
  enum { kFresh, kRunning, kDone };
  while (*state == kRunning) host().wait(state);
  if (*state == kDone) return 0;
  *state = kRunning;
  routine();
  *state = kDone;
  if (simulating()) host().wake(state);
  return 0;
}

/// Futures wait on a futex.
long syscall(long number, ...) noexcept {
  va_list arguments;
  va_start(arguments, number);
  const auto* word = va_arg(arguments, const unsigned*);
  const int operation = va_arg(arguments, int) & FUTEX_CMD_MASK;
  const unsigned expected = va_arg(arguments, unsigned);
  const auto* timeout = operation == FUTEX_WAKE ? nullptr : va_arg(arguments, const timespec*);
  va_end(arguments);
  if (number != SYS_futex || timeout != nullptr) simulation::violated("a call is not simulated");
  if (operation == FUTEX_WAKE) {
    host().wake(word);
  } else if (*word == expected) {
    host().wait(word);
  }
  return 0;
}

// ---- Time

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  *time = {};
  if (!simulating()) return 0;
  host().tick();
  const bool own = clock == CLOCK_THREAD_CPUTIME_ID;
  *time = to_timespec(own ? host().self().processor_time : host().now().time_since_epoch());
  return 0;
}

int getrusage(int /*who*/, rusage* usage) noexcept {
  *usage = {};
  return 0;
}

// A thread has one timer, and the only signal is the kick.

int timer_create(clockid_t /*clock*/, sigevent* /*event*/, timer_t* /*timer*/) noexcept {
  return 0;
}
int timer_delete(timer_t /*timer*/) noexcept { return 0; }

int timer_settime(timer_t /*timer*/, int /*flags*/, const itimerspec* setting,
                  itimerspec* /*old*/) noexcept {
  Fibre& self = host().self();
  self.kicked = self.kicked || self.timer <= host().now();
  self.timer = Instant{to_duration(setting->it_value)};
  return 0;
}

int pthread_kill(pthread_t thread, int /*signal*/) noexcept {
  host().find(static_cast<int>(thread))->kicked = true;
  return 0;
}

// ---- Cores and memory

int sched_getcpu() noexcept { return simulating() ? static_cast<int>(host().core()) : 0; }

int sched_getaffinity(pid_t thread, std::size_t /*size*/, cpu_set_t* cores) noexcept {
  if (simulating()) *cores = fibre_of(thread).cores;
  return 0;
}

int sched_setaffinity(pid_t thread, std::size_t /*size*/, const cpu_set_t* cores) noexcept {
  fibre_of(thread).cores = *cores;
  return 0;
}

/// Filling a huge page would take longer than a run.
int madvise(void* /*start*/, std::size_t /*size*/, int /*advice*/) noexcept { return 0; }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
