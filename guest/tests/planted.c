// Three small variables on which the result depends, among megabytes on which it does not: one
// global, one on the stack and one on the heap. With HARDENED each is kept three times, and voted
// on.
//
// build: dynamic -g

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kWords = 1 << 17, kOnStack = 1 << 11, kRounds = 12 };

#ifdef HARDENED
enum { kCopies = 3 };
#else
enum { kCopies = 1 };
#endif

static void put(volatile uint64_t* copies, uint64_t value) {
  for (int i = 0; i < kCopies; ++i) copies[i] = value;
}

static uint64_t get(const volatile uint64_t* copies) {
  if (kCopies == 1) return copies[0];
  const uint64_t a = copies[0], b = copies[kCopies / 2], c = copies[kCopies - 1];
  return (a & b) | (a & c) | (b & c);
}

struct {
  volatile uint64_t scale[kCopies];
  volatile uint64_t rounds_done;
} settings;
volatile uint64_t history[kWords];
// In memory, this pointer would be a fourth.
register volatile uint64_t* total __asm__("r15");

/// It reads all that it is given, and nothing comes of that.
__attribute__((noipa)) static void stir(volatile uint64_t* words, size_t count) {
  for (size_t i = 0; i < count; ++i) words[i] = words[i] * 3 + i;
}

int main(int count, char** arguments) {
  const int rounds = count > 1 ? atoi(arguments[1]) : kRounds;
  volatile uint64_t offset[kCopies];
  volatile uint64_t scratch[kOnStack] = {0};
  total = malloc(kCopies * sizeof *total);
  volatile uint64_t* cache = calloc(kWords, sizeof *cache);
  volatile uint64_t* journal = malloc(kWords * sizeof *journal);
  if (total == NULL || cache == NULL || journal == NULL) abort();
  put(settings.scale, 0x9e3779b97f4a7c15);
  put(offset, 12345);
  put(total, 1);

  for (int round = 0; round < rounds; ++round) {
    stir(history, kWords);
    stir(cache, kWords);
    stir(scratch, kOnStack);
    for (size_t i = 0; i < kWords; ++i) journal[i] = i;
    ++settings.rounds_done;
  }
  const uint64_t scale = get(settings.scale);
  const uint64_t sum = get(offset);
  printf("%lx %lx %lx\n", scale, sum, get(total));
  free((void*)journal);
  free((void*)cache);
  free((void*)total);

  exit(0);  // The caller of main would miss its register.
}
