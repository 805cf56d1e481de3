// threads ROUNDS [MIB]: two threads compute. With MIB, that much memory is touched first, and the
// threads run until stdin ends, printing their rounds a second for each line that arrives.

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long rounds;
static atomic_long done;
char* ballast;

static void* compute(void* seed) {
  uint64_t value = (uintptr_t)seed;
  for (long round = 0; round < rounds; ++round, ++done) {
    for (int i = 0; i < 100000; ++i) value = (value ^ value >> 29) * 0x9e3779b97f4a7c15 + 1;
  }
  return (void*)(uintptr_t)value;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void report_rates(void) {
  double since = now();
  for (int c = getchar(); c != EOF; c = getchar()) {
    const double until = now();
    printf("%.0f\n", (double)atomic_exchange(&done, 0) / (until - since));
    fflush(stdout);
    since = until;
  }
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  rounds = atol(argv[1]);
  if (argc > 2) {
    const size_t size = (size_t)atol(argv[2]) << 20;
    ballast = memset(malloc(size), 1, size);
  }
  pthread_t threads[2];
  for (uintptr_t i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, compute, (void*)(i + 1));
  if (argc > 2) return report_rates(), 0;

  for (int i = 0; i < 2; ++i) {
    void* result = NULL;
    pthread_join(threads[i], &result);
    printf("%p\n", result);
  }
  return 0;
}
