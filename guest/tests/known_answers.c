// A program in which the effect of a fault is known, as long as it strikes while `compute` runs.
// The argument says how many thousand rounds that takes.
//
// build: -g

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kWords = 2048, kLines = 4 };

// Every bit of these two reaches the output. One instruction adds to each, so there is no moment at
// which a copy could overwrite a flip.
uint64_t accumulator;
register uint64_t in_register __asm__("r15");

volatile uint64_t never_read[kWords];
volatile uint64_t quarter_live[kWords];  // Its first quarter is read, after `compute`.

// A name and an output that would do harm if a report took them for anything but text.
volatile uint64_t hostile __asm__("\"=1+1;<script>alert('x',1)</script>\"");
static const char kHostileOutput[] = "@SUM(1);<img src=x>\"'); DROP TABLE experiments;--\xff\x1b";

__attribute__((noipa)) void compute(uint64_t rounds) {
  for (uint64_t round = 0; round < rounds; ++round) {
    __asm__ volatile("add %2, %0; add %2, %1" : "+m"(accumulator), "+r"(in_register) : "r"(round));
  }
}

int main(int count, char** arguments) {
  const uint64_t rounds = (count > 1 ? strtoull(arguments[1], NULL, 10) : 2000) * 1000;
  const uint64_t callers_register = in_register;
  for (size_t i = 0; i < kWords; ++i) never_read[i] = quarter_live[i] = i;
  accumulator = in_register = hostile = 1;

  for (int line = 0; line < kLines; ++line) {
    printf("part %d\n", line);
    fflush(stdout);
    compute(rounds / kLines);
  }

  uint64_t sum = 0;
  for (size_t i = 0; i < kWords / 4; ++i) sum += quarter_live[i];
  printf("accumulator %016lx\nregister %016lx\nsum %016lx\n", accumulator, in_register, sum);
  if (hostile != 1) puts(kHostileOutput);
  in_register = callers_register;
  return 0;
}
