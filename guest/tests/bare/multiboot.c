// A 32-bit kernel. It prints what Multiboot tells it, then waits for the PIT in a loop that never
// exits.

#include "bare.h"

enum { PIC_COMMAND = 0x20, PIC_DATA = 0x21, END_OF_INTERRUPT = 0x20, FIRST_VECTOR = 0x20 };
enum {
  PIT_CHANNEL_0 = 0x40,
  PIT_COMMAND = 0x43,
  RATE_GENERATOR = 0x34,
  TEN_MS = 11932,
  TICKS = 10
};

struct information {
  uint32_t flags, lower_kib, upper_kib, boot_device;
  const char* command;
  uint32_t module_count;
  const struct { const char *start, *end; } * modules;
};

__asm__(
    ".pushsection .text; .align 4\n"
    ".long 0x1badb002, 3, -(0x1badb002 + 3)\n"
    ".globl start; start: mov $0x80000, %esp; push %ebx; push %eax; call kernel\n"
    ".popsection");

static volatile unsigned ticks;
volatile unsigned spins;

__attribute__((interrupt)) static void on_tick(__attribute__((unused)) void* frame) {
  ++ticks;
  out8(PIC_COMMAND, END_OF_INTERRUPT);
}

static void start_ticks(void) {
  static const uint8_t setup[] = {FIRST_VECTOR, 4, 1, 0xfe};
  set_handler(FIRST_VECTOR, on_tick);
  out8(PIC_COMMAND, 0x11);
  for (size_t i = 0; i < sizeof setup; ++i) out8(PIC_DATA, setup[i]);
  out8(PIT_COMMAND, RATE_GENERATOR);
  out8(PIT_CHANNEL_0, TEN_MS & 0xff);
  out8(PIT_CHANNEL_0, TEN_MS >> 8);
  __asm__ volatile("sti");
}

void kernel(uint32_t magic, const struct information* information) {
  print(magic == 0x2badb002 ? information->command : "wrong magic");
  print_line("\nKiB above 1 MiB ", information->upper_kib);
  for (uint32_t i = 0; i < information->module_count; ++i) {
    for (const char* at = information->modules[i].start; at != information->modules[i].end; ++at)
      out8(COM1, *at);
  }

  const uint64_t before = now();
  start_ticks();
  while (ticks < TICKS) ++spins;
  print(now() - before >= (TICKS - 1) * 10000000ULL ? "ticked\n" : "ticked too fast\n");
  power_off();
}
