// Adds up numbers for a while, and prints every bit of the sum.

#include "bare.h"

enum { ROUNDS = 3000000 };

uint64_t accumulator = 1;

__attribute__((noipa)) void compute(void) {
  for (uint64_t round = 0; round < ROUNDS; ++round) {
    __asm__ volatile("add %1, %0" : "+m"(accumulator) : "r"(round));
  }
}

void start(void) {
  compute();
  for (int shift = 60; shift >= 0; shift -= 4)
    out8(COM1, "0123456789abcdef"[accumulator >> shift & 15]);
  power_off();
}
