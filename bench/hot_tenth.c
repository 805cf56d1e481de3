// Fills 256 MiB, and then keeps rewriting a tenth of it: hot_tenth SECONDS. The values are doubles
// with noisy mantissas, as in a simulation, and hardly compress. Prints the sweeps a second.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { VALUES = (256 << 20) / sizeof(double), HOT = VALUES / 10, SWEEPS_BETWEEN_CLOCKS = 16 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  double* values = malloc(VALUES * sizeof(double));
  if (argc != 2 || values == NULL) return 1;
  uint64_t random = 1;
  for (size_t i = 0; i < VALUES; ++i) {
    random = random * 6364136223846793005 + 1442695040888963407;
    values[i] = (random >> 11) * 0x1p-53;
  }

  const double start = now();
  unsigned long sweeps = 0;
  do {
    for (unsigned sweep = 0; sweep < SWEEPS_BETWEEN_CLOCKS; ++sweep, ++sweeps) {
      for (size_t i = 0; i < HOT; ++i) values[i] = 3.9 * values[i] * (1 - values[i]);
    }
  } while (now() - start < atof(argv[1]));
  printf("%f\n", sweeps / (now() - start));
  return !(values[0] >= 0 && values[0] <= 1);
}
