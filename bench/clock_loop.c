// clock_loop COUNT reads the clock that many times, with about 5 µs of work before each.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char** argv) {
  unsigned long state = 1;
  for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; --left) {
    for (int i = 0; i < 4000; ++i) {
      state = state * 6364136223846793005UL + 1;
      __asm__("" : "+r"(state));
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
  }
  printf("%lu\n", state);
  return 0;
}
