// Says how wide its addresses are and whether fast strings are on, at once and after a key.

#include <cpuid.h>

#include "bare.h"

enum { MISC_ENABLE = 0x1a0 };

static void describe(void) {
  unsigned sizes = 0, unused = 0, misc = 0;
  __cpuid(0x80000008, sizes, unused, unused, unused);
  __asm__ volatile("rdmsr" : "=a"(misc) : "c"(MISC_ENABLE) : "edx");
  print_line("address bits ", sizes & 0xff);
  print_line("fast strings ", misc & 1);
}

void start(void) {
  describe();
  while (poll_key() == 0) continue;
  describe();
  power_off();
}
