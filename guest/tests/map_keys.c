// Stores each byte of its input in a shared mapping and answers with a newline. At the end it
// prints what the file holds, and what the mapping shows of a write. Without a C library, it is
// small enough for its stored runs to be test data.
// build: -nostdlib -fno-stack-protector

#include <sys/mman.h>
#include <sys/syscall.h>

static long call(long number, long first, long second, long third, long fourth, long fifth) {
  register long r10 __asm__("r10") = fourth;
  register long r8 __asm__("r8") = fifth;
  register long r9 __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

void start(void) __asm__("_start");

__attribute__((force_align_arg_pointer)) void start(void) {
  static char text[64];
  const long fd = call(SYS_memfd_create, (long)"keys", 0, 0, 0, 0);
  call(SYS_ftruncate, fd, sizeof text, 0, 0, 0);
  char* view = (char*)call(SYS_mmap, 0, sizeof text, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  long count = 0;
  while (count < (long)sizeof text && call(SYS_read, 0, (long)text, 1, 0, 0) == 1) {
    for (volatile int delay = 0; delay < 200000; delay = delay + 1) view[count] = text[0];
    ++count;
    call(SYS_write, 1, (long)"\n", 1, 0, 0);
  }
  call(SYS_write, 1, (long)text, call(SYS_pread64, fd, (long)text, count, 0, 0), 0, 0);
  call(SYS_pwrite64, fd, (long)"!", 1, 0, 0);
  call(SYS_write, 1, (long)view, count, 0, 0);
  call(SYS_exit_group, 0, 0, 0, 0, 0);
}
