// loops KIND COUNT [announce]: runs a loop that makes no exit and hides its progress from a naive
// rendezvous, and prints what it computed. With `announce` it says when it begins.

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static uint64_t in_memory(uint64_t count) {
  static uint64_t left;
  left = count;
  __asm__ volatile("1: decq %0; jnz 1b" : "+m"(left) : : "cc");
  return left;
}

static uint64_t in_memory_after_much(uint64_t count) {
  static volatile char pages[2000][4096];
  for (char round = 1; round < 50; ++round) {
    for (size_t page = 0; page < sizeof pages / sizeof pages[0]; ++page) pages[page][0] = round;
    in_memory(count);
  }
  return pages[0][0];
}

static uint64_t in_xmm(uint64_t count) {
  uint64_t left = 0;
  __asm__ volatile(
      "movq %1, %%xmm9; movq %2, %%xmm1\n"
      "1: psubq %%xmm1, %%xmm9; ptest %%xmm9, %%xmm9; jnz 1b\n"
      "movq %%xmm9, %0"
      : "=r"(left)
      : "r"(count), "r"(1UL)
      : "xmm1", "xmm9", "cc");
  return left;
}

static uint64_t in_upper_ymm(uint64_t count) {
  uint64_t counter[4] = {0, 0, 0, count};
  const uint64_t step[4] = {0, 0, 0, 1};
  __asm__ volatile(
      "vmovdqu %0, %%ymm2; vmovdqu %1, %%ymm1\n"
      "1: vpsubq %%ymm1, %%ymm2, %%ymm2; vptest %%ymm2, %%ymm2; jnz 1b\n"
      "vmovdqu %%ymm2, %0; vzeroupper"
      : "+m"(counter)
      : "m"(step)
      : "xmm1", "xmm2", "cc");
  return counter[3];
}

static uint64_t in_x87(uint64_t count) {
  long double left = (long double)count;
  __asm__ volatile("1: fld1; fsubrp; fldz; fcomip; lea 0x100(%%rip), %%rax; jne 1b"
                   : "+t"(left)
                   :
                   : "rax", "cc");
  return (uint64_t)left;
}

static uint64_t of_short_instructions(uint64_t count) {
  uint32_t a = 1;
  uint32_t b = 2;
  __asm__ volatile("1: add %0, %1; xor %1, %0; inc %0; dec %k2; jnz 1b"
                   : "+a"(a), "+d"(b), "+c"(count)
                   :
                   : "cc");
  return a + ((uint64_t)b << 32);
}

static uint64_t of_one_instruction(uint64_t count) {
  __asm__ volatile("1: loop 1b; mov $7, %%ecx" : "+c"(count));
  return count;
}

// The copy overlaps, so the processor must go byte by byte.
static uint64_t of_one_string(uint64_t count) {
  unsigned char* bytes = malloc(count + 3);
  memset(bytes, 0xff, count + 3);
  memcpy(bytes, "abc", 4);
  unsigned char* from = bytes;
  unsigned char* to = bytes + 3;
  uint64_t left = count;
  __asm__ volatile("rep movsb; add $1, %%rcx"
                   : "+S"(from), "+D"(to), "+c"(left)
                   :
                   : "memory", "cc");
  const uint64_t result = bytes[count / 2] << 8 | bytes[count + 2];
  free(bytes);
  return result;
}

// Each store reaches into a page that the host must first provide, so a timer is likely to find it
// there, half done.
static uint64_t of_split_stores(uint64_t count) {
  unsigned char* pages = aligned_alloc(4096, (count + 1) * 4096);
  unsigned char* at = pages + 4096 - 48;
  __asm__ volatile(
      "vpcmpeqb %%ymm1, %%ymm1, %%ymm1\n"
      "1: vmovdqu %%ymm1, 32(%0); add $4096, %0; dec %1; jnz 1b\n"
      "vzeroupper"
      : "+r"(at), "+r"(count)
      :
      : "xmm1", "memory", "cc");
  const uint64_t result = pages[4096];
  free(pages);
  return result;
}

static void on_alarm(int number) {
  static const char kText[] = "interrupted\n";
  _exit(write(STDOUT_FILENO, kText, sizeof kText - 1) > 0 ? 0 : number);
}

// Only a signal, after COUNT microseconds, gets it out.
static uint64_t for_ever(uint64_t count) {
  signal(SIGALRM, on_alarm);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = (long)count}, NULL);
  __asm__ volatile("1: jmp 1b");
  return 0;
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    uint64_t (*run)(uint64_t);
  } kLoops[] = {{"memory", in_memory},
                {"memory_after_much", in_memory_after_much},
                {"xmm", in_xmm},
                {"ymm", in_upper_ymm},
                {"x87", in_x87},
                {"short", of_short_instructions},
                {"loop", of_one_instruction},
                {"string", of_one_string},
                {"split", of_split_stores},
                {"forever", for_ever}};
  for (size_t i = 0; argc >= 3 && i < sizeof kLoops / sizeof kLoops[0]; ++i) {
    if (strcmp(argv[1], kLoops[i].name) != 0) continue;
    const uint64_t count = strtoull(argv[2], NULL, 10);
    if (argc > 3 && write(STDOUT_FILENO, "looping\n", 8) < 0) return 1;
    printf("%lx\n", kLoops[i].run(count));
    return 0;
  }
  return 2;
}
