// Starts the other processors, which each add their APIC id to a sum, and spins until all have.

#include "bare.h"

enum { PAGE = 0x8000, INIT_OTHERS = 0xc4500, START_OTHERS = 0xc4600 };

extern const uint8_t trampoline[], trampoline_end[];
__asm__(
    ".pushsection .rodata; .code16\n"
    "trampoline: mov $1, %eax; cpuid; shr $24, %ebx\n"
    "lock add %ebx, %cs:0x100; cli; hlt\n"
    "trampoline_end: .code64; .popsection");

void start(void) {
  volatile uint8_t* page = (uint8_t*)PAGE;
  __asm__("" : "+r"(page));  // The compiler takes a fixed address for an empty array.
  for (const uint8_t* byte = trampoline; byte != trampoline_end; ++byte)
    page[byte - trampoline] = *byte;

  apic_write(APIC_SPURIOUS, APIC_ENABLED);
  apic_write(APIC_COMMAND, INIT_OTHERS);
  apic_write(APIC_COMMAND, START_OTHERS | PAGE >> 12);
  while (page[0x100] < 1 + 2 + 3) __builtin_ia32_pause();
  print_line("sum of ids ", page[0x100]);
  power_off();
}
