#pragma once

// Accesses that may fault.

#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>

static sigjmp_buf escape;

static inline void on_fault(int signal, siginfo_t* info, void* context) {
  (void)context;
  siglongjmp(escape, 100 * signal + info->si_code);
}

/// Returns 0, or 100 times the signal plus its code.
static inline int attempt(char* address, int access) {
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGBUS, &action, NULL);
  const int fault = sigsetjmp(escape, 1);
  if (fault != 0) return fault;
  if (access == PROT_READ) (void)*(volatile char*)address;
  if (access == PROT_WRITE) *(volatile char*)address = 1;
  if (access == PROT_EXEC) ((void (*)(void))address)();
  return 0;
}
