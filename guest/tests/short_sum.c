// A function that is short enough to be given every fault that it can have. Some of its data counts
// in full, some in part, and some not at all.
//
// build: dynamic -g -Wl,-z,now

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kItems = 6 };

struct item {
  uint32_t weight;
  uint32_t note;
};

struct item items[kItems];
double factor = 1.5;

static inline __attribute__((always_inline)) uint32_t clipped(uint32_t value) {
  return value & 0xfff;
}

__attribute__((noipa)) uint64_t sum(const volatile uint16_t* bonus) {
  volatile uint32_t total = 0;
#pragma GCC unroll 6
  for (int i = 0; i < kItems; ++i) total += clipped(items[i].weight) + (bonus[i] >> 4);
  return (uint64_t)(total * factor);
}

int main(void) {
  uint16_t* bonus = malloc(kItems * sizeof *bonus);
  if (bonus == NULL) return 1;
  for (uint32_t i = 0; i < kItems; ++i) {
    items[i] = (struct item){i * 77, i};
    bonus[i] = i * 1000;
  }
  printf("%lu\n", sum(bonus));
  free(bonus);
  return 0;
}
