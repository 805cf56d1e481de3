// Arms a one-shot timer again and again, and waits for each tick in a loop that never exits.

#include "bare.h"

enum { ROUNDS = 10, VECTOR = 0x40, DIVIDE_BY_ONE = 0xb, DELAY_NS = 20000000 };

static volatile unsigned ticks;
volatile unsigned long spins;

__attribute__((interrupt)) static void on_tick(__attribute__((unused)) void* frame) {
  ++ticks;
  apic_write(APIC_EOI, 0);
}

void start(void) {
  set_handler(VECTOR, on_tick);
  apic_write(APIC_SPURIOUS, APIC_ENABLED);
  apic_write(APIC_DIVIDER, DIVIDE_BY_ONE);
  apic_write(APIC_TIMER, VECTOR);
  __asm__ volatile("sti");

  unsigned early = 0;
  for (unsigned round = 0; round < ROUNDS; ++round) {
    const unsigned before = ticks;
    const uint64_t armed = now();
    apic_write(APIC_INITIAL_COUNT, DELAY_NS);
    while (ticks == before) ++spins;
    early += (int64_t)(now() - armed) < DELAY_NS;
  }
  // A tick too many would come now.
  for (const uint64_t end = now() + 2 * DELAY_NS; now() < end;) continue;
  print_line("ticks ", ticks);
  print_line("early ", early);
  power_off();
}
