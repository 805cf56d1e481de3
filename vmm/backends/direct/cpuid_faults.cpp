#include "backends/direct/cpuid_faults.h"

#include <asm/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace twinvm::direct {
namespace {

/// False on a thread that has only inherited the faults.
thread_local std::atomic<bool> cpuid_faults_started = false;

bool set_cpuid_faults(bool on) {
  cpuid_faults_started = on;
  return ::syscall(SYS_arch_prctl, ARCH_SET_CPUID, !on) == 0;
}

struct sigaction earlier_handler;

/// If the fault had another cause, the instruction faults again, and that goes on to the earlier
/// handler.
void on_monitor_fault(int number, siginfo_t* info, void* context) {
  if (info->si_code == SI_KERNEL && ::syscall(SYS_arch_prctl, ARCH_GET_CPUID, 0) == 0) {
    set_cpuid_faults(false);
    return;
  }
  if (earlier_handler.sa_handler != SIG_DFL)
    return earlier_handler.sa_sigaction(number, info, context);
  ::signal(number, SIG_DFL);
  ::raise(number);
}

/// Not if the signal is ignored or blocked, which a guest inherits. A tracing processor's handler
/// can share it.
bool catch_monitor_faults() {
  sigset_t blocked;
  ::sigaction(SIGSEGV, nullptr, &earlier_handler);
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  const bool can_share =
      earlier_handler.sa_handler == SIG_DFL || (earlier_handler.sa_flags & SA_SIGINFO) != 0;
  if (!can_share || sigismember(&blocked, SIGSEGV) == 1) return false;
  struct sigaction action {};
  action.sa_sigaction = on_monitor_fault;
  action.sa_flags = SA_SIGINFO;
  return ::sigaction(SIGSEGV, &action, nullptr) == 0;
}

}  // namespace

bool cpuid_can_fault() { return set_cpuid_faults(false); }

void start_cpuid_faults() {
  static const bool caught = catch_monitor_faults();
  if (caught && !cpuid_faults_started) set_cpuid_faults(true);
}

void end_cpuid_faults() {
  if (cpuid_faults_started) set_cpuid_faults(false);
}

}  // namespace twinvm::direct
