// A program whose parts have names, for faults to be aimed at. It answers each line of stdin with
// one line, so a test knows where it is when a fault lands:
//
//   work N    stirs its state for N rounds, and prints it
//   save      writes a message to a file
//   nap       sleeps for a millisecond
//
// Everything that it prints depends on all the work before.

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PAGE __attribute__((aligned(4096)))
enum { kWords = 512 };

PAGE uint64_t table[kWords];  // Written at the start, and never again.
PAGE uint64_t state[kWords];  // Written all the time.
PAGE uint64_t* volatile pointer = state;
PAGE volatile uint64_t stride[kWords] = {1};  // With another value, `work` runs for ever.
PAGE char path[] = "saved-a";
const char message[64] = "the message\n";
volatile size_t message_length = 12;
struct timespec nap = {.tv_nsec = 1000000};

// Its third byte is the start of the constant.
uint64_t mix(uint64_t value);
__asm__(
    ".text; .balign 4096; .globl mix; .type mix, @function\n"
    "mix: movabs $0x9e3779b97f4a7c15, %rax; imul %rdi, %rax; rol $29, %rax; ret\n"
    ".size mix, . - mix");

static uint64_t work(uint64_t rounds) {
  uint64_t value = pointer[0];
  for (uint64_t round = 0; round != rounds; round += stride[0]) {
    for (size_t i = 0; i < kWords; ++i) {
      value = mix(value + table[i] + pointer[i]);
      // In one instruction, so that no flip can be overwritten before it is read.
      __asm__("addq %1, %0" : "+m"(pointer[i]) : "r"(value) : "cc");
    }
  }
  return value;
}

static long save(void) {
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  const long written = write(file, message, message_length);
  return close(file) == 0 ? written : -1;
}

int main(void) {
  for (size_t i = 0; i < kWords; ++i) table[i] = mix(i + 1);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
    if (strncmp(line, "work ", 5) == 0) printf("worked %lx\n", work(strtoull(line + 5, NULL, 10)));
    if (strcmp(line, "save\n") == 0) printf("saved %ld\n", save());
    if (strcmp(line, "nap\n") == 0) printf("napped %d\n", nanosleep(&nap, NULL));
  }
  return 0;
}
