// Walks its own page directories for a good while, as Linux does once at boot, and counts the
// passes that saw anything else than the first did.

#include "bare.h"

enum { ENTRIES = 512, PRESENT = 1, FRAME = ~0xfff, PASSES = 20000 };

static volatile const uint64_t* table_at(uint64_t entry) {
  return (const uint64_t*)(entry & (uint64_t)FRAME);
}

__attribute__((noinline)) static unsigned count_present(volatile const uint64_t* directory) {
  unsigned count = 0;
  for (unsigned i = 0; i < ENTRIES; ++i) count += directory[i] & PRESENT;
  return count;
}

/// TwinVM knows the walk by this name.
__attribute__((noinline)) void ptdump_walk_pgd(void) {
  uint64_t root;
  __asm__("mov %%cr3, %0" : "=r"(root));
  volatile const uint64_t* directory = table_at(table_at(table_at(root)[0])[0]);
  const unsigned expected = count_present(directory);
  unsigned surprises = 0;
  for (unsigned pass = 0; pass < PASSES; ++pass) surprises += count_present(directory) != expected;
  print_line("surprises ", surprises);
}

void start(void) {
  ptdump_walk_pgd();
  power_off();
}
