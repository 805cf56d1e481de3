// generated HOW INSTRUCTION [PAUSE]: runs RDTSC or RDRAND from code that it writes itself, where no
// analysis of control flow can find it. It prints whether the values that it got could be right.
//
//   hidden      the instruction is written once, behind a computed jump
//   elusive     it is written anew just before each run, to a page that has been written often

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kPlace = 64 };

int main(int argc, char** argv) {
  // lea rax, [rip + 57]; jmp rax
  static const unsigned char kEntry[] = {0x48, 0x8d, 0x05, kPlace - 7, 0, 0, 0, 0xff, 0xe0};
  static const unsigned char kRdtsc[] = {0x90, 0x90, 0x0f, 0x31, 0xc3};
  static const unsigned char kRdrand[] = {0x48, 0x0f, 0xc7, 0xf0, 0xc3};
  static const unsigned char kNothing[] = {0x90, 0x90, 0x90, 0x90, 0xc3};
  if (argc < 3) return 2;
  const int elusive = strcmp(argv[1], "elusive") == 0;
  const unsigned char* instruction = strcmp(argv[2], "rdtsc") == 0 ? kRdtsc : kRdrand;

  unsigned char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint64_t (*volatile run)(void) = (uint64_t(*)(void))code;
  memcpy(code, kEntry, sizeof kEntry);
  memcpy(code + kPlace, elusive ? kNothing : instruction, sizeof kNothing);
  fprintf(stderr, "code at %p\n", (void*)(code + kPlace));

  uint64_t values[3];
  values[0] = run();
  for (int i = 0; elusive && i < 200; ++i) {
    memcpy(code + kPlace, kNothing, sizeof kNothing);
    run();
  }
  for (int i = 1; i < 3; ++i) {
    if (elusive) memcpy(code + kPlace, instruction, sizeof kNothing);
    values[i] = run();
    // Output that is confirmed while the value is only in memory.
    fprintf(stderr, "ran\n");
  }
  if (argc > 3) sleep(atoi(argv[3]));
  puts(values[1] != values[2] ? "plausible" : "stuck");
  return 0;
}
