// Prints how many bytes it has read, after each. It needs nothing beyond the first x86-64.
// build: -nostdlib -fno-stack-protector
#include <sys/syscall.h>

static long call(long number, long a, void* b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}

static char line[] = "0\n";

__attribute__((force_align_arg_pointer)) void _start(void) {
  for (char key; call(SYS_read, 0, &key, 1) == 1; call(SYS_write, 1, line, 2)) ++line[0];
  call(SYS_exit_group, 0, 0, 0);
}
