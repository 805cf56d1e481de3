// Reads and writes its own code.

#define _GNU_SOURCE
#include <cpuid.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>
#include <x86intrin.h>

#include "scenarios.h"

extern const unsigned char __executable_start[], etext[];

static uint64_t sum_of(const volatile unsigned char* code, size_t size) {
  uint64_t sum = 0;
  for (size_t i = 0; i < size; ++i) sum = sum * 31 + code[i];
  return sum;
}

/// With the C library's CPUID, RDTSC and XSAVE, and its own that it has just run.
static void checksum(void) {
  unsigned a, b, c, d;
  __cpuid(0, a, b, c, d);
  SHOW(__rdtsc() != 0 && a != 0 && (b | c | d) != 0);
  SHOW(sum_of(__executable_start, etext - __executable_start));
}

/// Reads the very loop that reads, and makes no exit meanwhile.
__attribute__((aligned(512))) static void watch_loop(void) {
  const volatile unsigned char* code = (const unsigned char*)watch_loop;
  uint64_t first = 0;
  int changed = 0;
  for (int round = 0; round < 30000; ++round) {
    uint64_t sum = 0;
    for (size_t i = 0; i < 512; ++i) sum = sum * 31 + code[i];
    if (round == 0) first = sum;
    changed |= sum != first;
  }
  SHOW(changed);
}

/// As the assembly of ciphers does. The table is on the loop's own page, and well away from it.
__attribute__((aligned(4096))) static void read_table(void) {
  const volatile unsigned char* table = NULL;
  __asm__("lea 1f(%%rip), %0; jmp 2f; 1: .fill 64, 1, 7; .skip 2048; 2:" : "=r"(table));
  uint64_t sum = 0;
  for (uint64_t i = 0; i < 40000000; ++i) sum = (sum * 31 + table[7]) % 1000003;
  SHOW(sum);
}

/// A timer that stops it before it has run on from a call finds it at a site, about to read code.
static void read_between_calls(void) {
  for (int i = atoi(getenv("ROUNDS")); i > 0; --i) {
    __asm__ volatile("mov $110, %%eax; syscall; mov $1, %%edx; mov (%0), %%al"
                     :
                     : "b"(__executable_start)
                     : "rax", "rcx", "rdx", "r11");
  }
  getchar();
}

static uint64_t run_with(unsigned char* at, const char* code, size_t size) {
  memcpy(at, code, size);
  return ((uint64_t(*)(void))at)();
}

/// Adds to a page that has run, and writes over what it added, with no exit in between.
static void append(void) {
  unsigned char* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  run_with(page, "\xc3", 1);
  const uint64_t before = __rdtsc();
  const uint64_t stamp = run_with(page + 16, "\x0f\x31\x48\xc1\xe2\x20\x48\x09\xd0\xc3", 10);
  SHOW(before < stamp && stamp < __rdtsc());
  uint64_t last = 0;
  for (int i = 0; i < 150; ++i) {
    const uint64_t random = run_with(page + 32, "\x48\x0f\xc7\xf0\xc3", 5);
    if (random == last) SHOW(i);
    lseek(-1, last = random, SEEK_SET);
  }
}

MAIN(SCENARIO(checksum), SCENARIO(watch_loop), SCENARIO(read_table), SCENARIO(read_between_calls),
     SCENARIO(append))
