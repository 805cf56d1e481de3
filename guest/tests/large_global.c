// A program whose zeros reach its heap, and that uses a megabyte of those and a tenth as much heap.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kGlobalSize = 1 << 20, kHeapSize = 100 << 10, kRounds = 40 };

char global[kGlobalSize];

int main(void) {
  volatile char* heap = malloc(kHeapSize);
  memset(global, 1, kGlobalSize);
  memset((char*)heap, 1, kHeapSize);
  unsigned long sum = 0;
  for (int round = 0; round < kRounds; ++round) {
    for (int i = 0; i < kHeapSize; ++i) sum += heap[i] + global[i];
  }
  printf("%lu\n", sum);
  return 0;
}
