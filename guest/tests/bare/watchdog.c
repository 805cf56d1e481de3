// Feeds a watchdog of one second, and says so when it has for that long. The key h makes it hang,
// and q makes it power off.

#include "bare.h"

enum { FEED = 0x610, RUN = 0x611, SECONDS = 0x612, BETWEEN_FEEDS_NS = 100000000 };

void start(void) {
  print("booted\n");
  out8(SECONDS, 1);
  out8(RUN, 1);
  for (unsigned feeds = 1;; ++feeds) {
    out8(FEED, 1);
    if (feeds == 10) print("well\n");
    for (const uint64_t end = now() + BETWEEN_FEEDS_NS; now() < end;) continue;
    const char key = poll_key();
    if (key == 'h') __asm__ volatile("sti; hlt");
    if (key == 'q') power_off();
  }
}
