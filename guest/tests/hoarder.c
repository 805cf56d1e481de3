// Fills 8 MiB at a fixed address and leaves it alone. It answers each line of stdin with the sum of
// all that. With the argument `spin` it reads the first page for ever instead, and with `catch` it
// describes a SIGBUS and ends.

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kSize = 8 << 20, kWords = kSize / sizeof(uint64_t) };
static volatile uint64_t* const hoard = (uint64_t*)0x200000000;

static void on_bus_error(__attribute__((unused)) int number, siginfo_t* info,
                         __attribute__((unused)) void* context) {
  printf("%s at %p\n", info->si_code == BUS_MCEERR_AR ? "memory error" : "other", info->si_addr);
  _exit(0);
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  setvbuf(stdout, NULL, _IOLBF, 0);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  if (mmap((void*)hoard, kSize, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) return 1;
  for (size_t i = 0; i < kWords; ++i) hoard[i] = (i + 1) * 0x9e3779b97f4a7c15;
  if (strcmp(mode, "catch") == 0) {
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
  }
  puts("ready");

  for (uint64_t turn = 0; strcmp(mode, "spin") == 0; ++turn) {
    if (hoard[turn % 2] == 0) return 1;
  }
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
    uint64_t sum = 0;
    for (size_t i = 0; i < kWords; ++i) sum = sum * 31 + hoard[i];
    printf("sum %lx\n", sum);
  }
  return 0;
}
