// Only a child reads these variables, long after they got their values. It has its own copy of
// `zeros`, which its parent never touched, and shares `preset`.
//
// build: dynamic -g

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kPage = 4096, kApart = 64 * kPage, kZeros = 4 * kPage, kPause = 1000000 };

static _Alignas(kApart) volatile unsigned char zeros[kZeros];
static _Alignas(kApart) volatile unsigned preset;

int main(void) {
  preset = 7;
  for (int i = 0; i < kPause; ++i) __asm__ volatile("");
  if (fork() != 0) return wait(NULL) < 0;
  unsigned sum = preset;
  for (int i = 0; i < kZeros; i += kPage) zeros[i] = 1;
  for (int i = 0; i < kZeros; ++i) sum += zeros[i];
  printf("%u\n", sum);
}
