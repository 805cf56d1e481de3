// Prints its initrd, and then ends as its command line says.

#include "bare.h"

enum { CMOS_INDEX = 0x70, CMOS_DATA = 0x71, SPARE_CMOS_BYTE = 0x50 };
enum { PANIC_PORT = 0x505, PANICKED = 1, RESET_PORT = 0xcf9, FULL_RESET = 6 };

static volatile unsigned in_data = 7, in_bss;

/// Boots three times. Only the clock's RAM may remember that.
static void reboot_twice(void) {
  out8(CMOS_INDEX, SPARE_CMOS_BYTE);
  const unsigned boots = in8(CMOS_DATA) + 1;
  out8(CMOS_DATA, boots);
  print_line("boot ", boots);
  if (in_data++ != 7 || in_bss++ != 0) print("the image was not loaded again\n");
  if (boots == 3) return;
  out8(RESET_PORT, FULL_RESET);
  print("still running after the reset\n");
}

/// rdtsc; out %al, $0x80; ret. As data, it is not rewritten by the loader.
static const uint8_t generated[] = {0x0f, 0x31, 0xe6, 0x80, 0xc3};

void start(const char* command, const char* initrd, size_t initrd_size) {
  for (size_t i = 0; i < initrd_size; ++i) out8(COM1, initrd[i]);
  if (equal(command, "panic")) out8(PANIC_PORT, PANICKED);
  if (equal(command, "crash")) __asm__ volatile("ud2");
  if (equal(command, "halt")) __asm__ volatile("cli; hlt");
  if (equal(command, "idle")) __asm__ volatile("sti; hlt");
  if (equal(command, "spin")) __asm__ volatile("1: inc %rax; jmp 1b");
  if (equal(command, "generated")) run_hidden(generated);
  if (equal(command, "reboot")) reboot_twice();
  power_off();
}
