// Asks for reliable mode around some work, and prints each answer.

#include <stdio.h>

#include "twinvm.h"

int main(void) {
  const enum twinvm_mode before = twinvm_get_mode();
  const enum twinvm_mode during = twinvm_set_mode(TWINVM_RELIABLE);
  volatile unsigned sum = 0;
  for (unsigned i = 0; i < 1000000; ++i) sum += i;
  printf("%d %d %u", before, during, sum);
  printf(" %d\n", twinvm_set_mode(before));
  return 0;
}
