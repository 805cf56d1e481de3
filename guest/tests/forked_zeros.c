// Only a child reads `zeros`, from its own copy of pages that its parent never touched.
//
// build: dynamic -g

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kPage = 4096, kZeros = 4 * kPage, kPause = 1000000 };

static _Alignas(kPage) volatile unsigned char zeros[kZeros];

int main(void) {
  for (int i = 0; i < kPause; ++i) __asm__ volatile("");
  if (fork() != 0) return wait(NULL) < 0;
  unsigned sum = 0;
  for (int i = 0; i < kZeros; i += kPage) zeros[i] = 1;
  for (int i = 0; i < kZeros; ++i) sum += zeros[i];
  printf("%u\n", sum);
}
