// Adds up numbers for a while, and prints every bit of the sum.

#include "bare.h"

enum { ROUNDS = 3000000 };

uint64_t accumulator = 1;

__attribute__((noipa)) void compute(void) {
  for (uint64_t round = 0; round < ROUNDS; ++round) {
    __asm__ volatile("add %1, %0" : "+m"(accumulator) : "r"(round));
  }
}

/// Linux too runs for a while before it turns them on.
static void turn_vector_registers_off(void) {
  enum { CR4_OSFXSR = 1 << 9 };
  uint64_t cr4;
  __asm__ volatile("mov %%cr4, %0" : "=r"(cr4));
  __asm__ volatile("mov %0, %%cr4" : : "r"(cr4 & ~(uint64_t)CR4_OSFXSR));
}

void start(void) {
  turn_vector_registers_off();
  compute();
  for (int shift = 60; shift >= 0; shift -= 4)
    out8(COM1, "0123456789abcdef"[accumulator >> shift & 15]);
  power_off();
}
