// Turns machine checks on, and describes each that it takes or finds, until it gets a key.

#include "bare.h"

enum { CR4_MCE = 1 << 6, VECTOR = 18, GLOBAL_STATUS = 0x17a, BANKS = 3 };
enum { CONTROL = 0x400, STATUS, ADDRESS, PER_BANK = 4 };

static uint64_t read_msr(uint32_t index) {
  uint32_t low, high;
  __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(index));
  return (uint64_t)high << 32 | low;
}

static void write_msr(uint32_t index, uint32_t value) {
  __asm__ volatile("wrmsr" : : "c"(index), "a"(value), "d"(0));
}

static inline __attribute__((always_inline)) void describe(unsigned bank, const char* how) {
  const uint64_t status = read_msr(STATUS + PER_BANK * bank);
  if (status == 0) return;
  const bool lost = (status & (1ULL << 61 | 1ULL << 44)) != 0;  // Uncorrected or deferred.
  print(how);
  print_line(lost ? " a lost page " : " a corrected page ",
             read_msr(ADDRESS + PER_BANK * bank) / 4096);
  write_msr(STATUS + PER_BANK * bank, 0);
}

__attribute__((interrupt)) static void on_machine_check(__attribute__((unused)) void* frame) {
  describe(1, "took");
  write_msr(GLOBAL_STATUS, 0);
}

void start(void) {
  set_handler(VECTOR, on_machine_check);
  for (unsigned bank = 0; bank < BANKS; ++bank) write_msr(CONTROL + PER_BANK * bank, ~0U);
  uint64_t cr4;
  __asm__ volatile("mov %%cr4, %0" : "=r"(cr4));
  __asm__ volatile("mov %0, %%cr4" : : "r"(cr4 | CR4_MCE));
  print("ready\n");
  while (poll_key() == 0) describe(2, "found");
  power_off();
}
