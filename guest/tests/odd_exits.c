// build: dynamic -pthread
// Ways out of a program that compilers do not take.

#define _GNU_SOURCE
#include <cpuid.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>
#include <x86intrin.h>

#include "scenarios.h"

/// Whether XGETBV lists just the registers that CPUID does.
static void components(void) {
  unsigned offered, enabled, unused;
  __cpuid_count(0xd, 0, offered, unused, unused, unused);
  __asm__ volatile("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
  SHOW(enabled == offered);
}

static void avx_regardless(void) {
  __asm__ volatile("vpcmpeqd %%ymm7, %%ymm7, %%ymm7; syscall" : : "a"(39) : "rcx", "r11", "xmm7");
}

static void vsyscall(void) { ((long (*)(void*))0xffffffffff600400)(NULL); }

// Three exceptions that the host reports as it does a lost page, by SIGBUS.
static void wild_stack(void) { __asm__ volatile("btc $55, %rsp; pop %rax"); }
static void wild_frame(void) { __asm__ volatile("mov %rsp, %rbp; btc $55, %rbp; incl (%rbp)"); }
static void misaligned(void) {
  __asm__ volatile("pushf; orl $0x40000, (%rsp); popf; mov 1(%rsp), %eax");
}

/// The return from a signal does not restore this flag.
static void id_flag(void) {
  for (int turn = 0; turn < 2; ++turn) {
    uint64_t flags;
    __asm__ volatile("sub $128, %%rsp; pushf; xorl $0x200000, (%%rsp); popf; add $128, %%rsp"
                     :
                     :
                     : "cc");
    usleep(1000);
    __asm__ volatile("sub $128, %%rsp; pushf; pop %0; add $128, %%rsp" : "=r"(flags) : : "cc");
    SHOW(flags >> 21 & 1);
  }
}

/// Spends nearly all its time on the way to a system call or an exception, with a sum in a
/// register.
static void* exit_often(void* speaks) {
  double sum = 0;
  for (int round = 0; round < 60; ++round) {
    for (int i = 0; i < 200; ++i)
      sum = sum * 0.999 + (getuid() == (uid_t)-1 || __rdtsc() == 0 ? 0 : i);
    if (speaks != NULL) printf("round %d: %a\n", round, sum);
  }
  return NULL;
}

static void many_exits(void) {
  pthread_t other;
  pthread_create(&other, NULL, exit_often, NULL);
  exit_often(&other);
  pthread_join(other, NULL);
}

MAIN(SCENARIO(many_exits), SCENARIO(components), SCENARIO(avx_regardless), SCENARIO(vsyscall),
     SCENARIO(id_flag), SCENARIO(wild_stack), SCENARIO(wild_frame), SCENARIO(misaligned))
