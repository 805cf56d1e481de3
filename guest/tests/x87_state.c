// Stores the x87 unit's state, which holds the address of its last instruction.

#define _GNU_SOURCE
#include <stdint.h>
#include <unistd.h>

#include "scenarios.h"

static unsigned char area[512] __attribute__((aligned(16)));

/// But for the bytes from `hidden` up to `shown`, which processors fill as they please.
static void print_area(size_t size, size_t hidden, size_t shown) {
  for (size_t i = 0; i < size; ++i) printf("%02x", i < hidden || i >= shown ? area[i] : 0);
  puts("");
  memset(area, 0xee, sizeof area);
}

// With a number, a zero and an infinity on the stack, and one exception not masked.
#define STORE(instruction)                                                             \
  do {                                                                                 \
    uint16_t control = 0x37e, status;                                                  \
    __asm__ volatile("fninit; fldcw %0; fldpi; fldz; fld1; fdiv %%st(1)\n" instruction \
                     "\nfnstcw %0; fnstsw %1; fninit"                                  \
                     : "+m"(control), "=m"(status)                                     \
                     : "D"(area)                                                       \
                     : "memory");                                                      \
    printf("%x %x ", control, status);                                                 \
  } while (0)

#define STORE_ALL(fnstenv, fnsave, fxsave) \
  STORE(fnstenv);                          \
  print_area(32, 12, 26);                  \
  STORE(fnsave);                           \
  print_area(58, 12, 26);                  \
  STORE(fxsave);                           \
  print_area(28, 6, 24)

static void stores(void) { STORE_ALL("fnstenv (%%rdi)", "fnsave (%%rdi)", "fxsave64 (%%rdi)"); }

/// The same, as TwinVM rewrites them.
static void traps(void) {
  STORE_ALL(".byte 0x27, 0x37", ".byte 0x2f, 0x37", ".byte 0x48, 0x37, 0xae, 0x07");
}

/// Leaves the host time to interrupt between each sum and the store, and keeps what was stored.
static void busy(void) {
  static uint32_t stored[600][7];
  volatile long double sum = 0;
  const int rounds = getenv("ROUNDS") != NULL ? atoi(getenv("ROUNDS")) : 600;
  for (int i = 0; i < rounds; ++i) {
    sum += 1.0L / (i + 1);
    for (int k = 0; k < 200000; ++k) __asm__ volatile("");
    __asm__ volatile("fnstenv %0; fldenv %0" : "=m"(stored[i % 600]));
  }
  printf("%.15Lf\n", sum);
}

MAIN(SCENARIO(stores), SCENARIO(traps), SCENARIO(busy))
