// Uses memory in ways that take many of a process's mappings, if each needs one of the host's.

#define _GNU_SOURCE
#include <stdint.h>
#include <sys/mman.h>

#include "scenarios.h"

enum { kPage = 4096 };

static char* reserve(size_t size, int protection) {
  char* start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) exit(1);
  return start;
}

/// Each pass writes every other one of the pages that the one before it wrote.
static void touch_in_passes(char* start, size_t size, size_t stride) {
  for (size_t step = stride; step <= 4 * stride; step *= 2) {
    for (size_t at = 0; at < size; at += step) *(volatile size_t*)(start + at) += at + step;
  }
  size_t sum = 0;
  for (size_t at = 0; at < size; at += stride) sum = sum * 31 + *(size_t*)(start + at);
  SHOW(sum >> 1);
}

static void sparse(void) {
  const size_t size = number_in("SIZE");
  touch_in_passes(reserve(size, PROT_READ | PROT_WRITE), size, number_in("STRIDE"));
}

/// The same, with a mapping for each page that is touched.
static void separate(void) {
  const size_t size = number_in("SIZE"), stride = number_in("STRIDE");
  char* start = reserve(size, PROT_NONE);
  munmap(start, size);
  for (size_t at = 0; at < size; at += stride) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(start + at, kPage, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) exit(1);
  }
  touch_in_passes(start, size, stride);
}

MAIN(SCENARIO(sparse), SCENARIO(separate))
