// Something to debug. `report` is called once a round, after work that makes no system call.
// build: dynamic -g -Og -pthread

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kRounds = 5, kThreads = 3, kWork = 10000000, kBlock = 4 << 20, kFills = 1000 };

long total;
volatile int spinning = 1;
static volatile unsigned long noise;

__attribute__((noinline)) long twice(long value) { return 2 * value; }

__attribute__((noinline)) void report(int round) {
  total += twice(round);
  printf("round %d total %ld\n", round, total);
  fflush(stdout);
}

static void work(void) {
  for (long i = 0; i < kWork; ++i) noise = noise * 3 + 1;
}

/// Nearly every checkpoint falls within the string instruction.
__attribute__((noinline)) void fill(char* block, size_t size, int value) {
  __asm__ volatile(".globl filling\nfilling: rep stosb"
                   : "+D"(block), "+c"(size)
                   : "a"(value)
                   : "memory");
}

__attribute__((noinline)) void finished(long index) { noise += index; }

/// The threads race for `noise`.
static void* race(void* index) {
  work();
  finished((long)index);
  return NULL;
}

int main(int argc, char** argv) {
  const char* scenario = argc > 1 ? argv[1] : "";
  if (strcmp(scenario, "threads") == 0) {
    pthread_t threads[kThreads];
    for (long i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, race, (void*)i);
    for (long i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
    printf("noise %lu\n", noise);
  } else if (strcmp(scenario, "fill") == 0) {
    static char block[kBlock];
    for (int value = 0; value < kFills; ++value) fill(block, sizeof block, value);
  } else if (strcmp(scenario, "spin") == 0) {
    report(0);
    while (spinning) ++noise;
  } else {
    for (int round = 1; round <= kRounds; ++round) {
      work();
      report(round);
    }
  }
  if (strcmp(scenario, "crash") == 0) *(volatile long*)total = 0;
  return 7;
}
