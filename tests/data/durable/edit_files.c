// For each byte that it reads, changes the files in its directory and prints what "table" held.
// It needs nothing beyond the first x86-64.
#include <fcntl.h>
#include <sys/syscall.h>

static long call(long number, long a, long b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}

static char line[] = "?\n";
static char name[] = "seen-?";

__attribute__((force_align_arg_pointer)) void _start(void) {
  const long table = call(SYS_open, (long)"table", O_RDWR, 0);
  const long log = call(SYS_open, (long)"log", O_WRONLY | O_CREAT | O_APPEND, 0644);
  for (char key; call(SYS_read, 0, (long)&key, 1) == 1; call(SYS_write, 1, (long)line, 2)) {
    call(SYS_lseek, table, 0, SEEK_SET);
    call(SYS_read, table, (long)line, 1);
    call(SYS_lseek, table, 0, SEEK_SET);
    call(SYS_write, table, (long)&key, 1);
    call(SYS_write, log, (long)&key, 1);
    name[5] = line[0];
    call(SYS_unlink, (long)name, 0, 0);
    name[5] = key;
    call(SYS_close, call(SYS_creat, (long)name, 0644, 0), 0, 0);
  }
  call(SYS_exit_group, 0, 0, 0);
}
