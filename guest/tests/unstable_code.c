// Executes instructions whose results differ from run to run, and keeps lookalikes in .text.

#define _GNU_SOURCE
#include <cpuid.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "scenarios.h"

/// Passes a value to the kernel, so that replicas that disagree about it are found out.
static void expose(uint64_t value) { lseek(-1, value, SEEK_SET); }

/// Under TwinVM the time stamp is the monotonic clock.
static int was_trapped(uint64_t stamp) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  expose(stamp);
  return now.tv_sec * 1000000000ULL + now.tv_nsec - stamp < 5000000000ULL;
}

__attribute__((noinline)) static uint64_t stamp_in_a_switch(int choice) {
  switch (choice) {
    case 0: return getpid();
    case 1: return getuid() + 3;
    case 2: return getgid() * 5;
    case 3: return __rdtsc();
    case 4: return getppid() - 7;
    case 5: return geteuid() ^ 9;
    default: return 0;
  }
}

uint64_t stamp_without_unwind_entry(void);
const unsigned char* table_after_return(void);
const unsigned char* table_after_call(int fail);
extern const unsigned char table_between_functions[];

#define LOOKALIKES ".byte 0x0f,0x31, 0x0f,0xa2, 0x0f,0xc7,0xf0, 0x0f,0x01,0xf9, 0xc3\n"
__asm__(
    ".text\n.type stamp_without_unwind_entry, @function\n"
    "stamp_without_unwind_entry: rdtsc; shl $32, %rdx; or %rdx, %rax; ret\n"
    "table_between_functions:" LOOKALIKES
    ".type table_after_return, @function\n"
    "table_after_return: .cfi_startproc; lea 1f(%rip), %rax; ret\n"
    "1:" LOOKALIKES
    ".cfi_endproc\n.type table_after_call, @function\n"
    "table_after_call: .cfi_startproc; test %edi, %edi; jz 2f; call abort\n"
    "1:" LOOKALIKES "2: lea 1b(%rip), %rax; ret; .cfi_endproc");

static void print_table(const unsigned char* table) {
  for (int i = 0; i < 11; ++i) printf("%02x%c", table[i], i < 10 ? ' ' : '\n');
}

static void tables(void) {
  print_table(table_between_functions);
  print_table(table_after_return());
  print_table(table_after_call(0));
  unsigned immediate;
  __asm__ volatile("mov $0xa20f310f, %0" : "=r"(immediate));
  SHOW(immediate);
}

__attribute__((target("rdrnd,rdseed"))) static void compiled(void) {
  static volatile int choice = 3;
  unsigned core, a, b, c, d;
  SHOW(was_trapped(__rdtsc()));
  SHOW(was_trapped(__rdtscp(&core)));
  SHOW(was_trapped(stamp_in_a_switch(choice)));
  SHOW(was_trapped(stamp_without_unwind_entry()));
  __cpuid(1, a, b, c, d);
  expose(b);
  SHOW((c & bit_RDRND) == 0);
  unsigned long long first = 0, second = 0;
  SHOW(_rdrand64_step(&first) && _rdseed64_step(&second) && first != second);
  expose(first ^ second);
}

static void generated(void) {
  const unsigned char code[] = {0x0f, 0x31, 0x48, 0xc1, 0xe2, 0x20,
                                0x48, 0x09, 0xd0, 0xc3, 0x0f, 0x31};
  unsigned char* pages =
      mmap(NULL, 8192, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  unsigned char* across_pages = memcpy(pages + 4095, code, sizeof code);
  SHOW(was_trapped(((uint64_t(*)(void))across_pages)()));
  SHOW(across_pages[10] == 0x0f && across_pages[11] == 0x31);
  mprotect(pages, 8192, PROT_READ | PROT_WRITE);
  memcpy(pages, code, sizeof code);
  mprotect(pages, 8192, PROT_READ | PROT_EXEC);
  SHOW(was_trapped(((uint64_t(*)(void))pages)()));
}

static unsigned char save_area[1024] __attribute__((aligned(64)));

#define SAVE(instruction, ...)                                                     \
  do {                                                                             \
    memset(save_area, 0, sizeof save_area);                                        \
    __asm__ volatile("movq %[mark], %%xmm7; " instruction                          \
                     :                                                             \
                     : "a"(7), "d"(0), [mark] "r"((uint64_t)__LINE__), __VA_ARGS__ \
                     : "memory", "xmm7", "r9", "r12");                             \
    SHOW(*(uint64_t*)&save_area[160 + 7 * 16]);                                    \
    SHOW(*(uint32_t*)&save_area[24]);                                              \
  } while (0)

/// Each way to name the area puts XMM7 and MXCSR where they belong.
static void xsave_operands(void) {
  SAVE("xsave (%[at])", [at] "S"(save_area));
  SAVE("xsave64 -64(%[at])", [at] "S"(save_area + 64));
  SAVE("mov %[at], %%r12; mov $8, %%r9; xsave 512(%%r12,%%r9,8)", [at] "S"((uintptr_t)save_area -
                                                                           576));
  SAVE("xsave save_area(%%rip)", "m"(save_area));
  SAVE("xsave64 save_area(%%rip)", "m"(save_area));
}

/// Whether zeroed registers count as in use can change whenever the host takes the processor.
static void xsave_of_zeros(void) {
  for (unsigned round = 0; round < 200; ++round) {
    uint64_t spins = 200000;
    __asm__ volatile(
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movups (%[zeros]), %%xmm\\n; .endr\n"
        "1: dec %[spins]; jnz 1b; xsave (%[area])"
        : [spins] "+r"(spins)
        : "a"(2), "d"(0), [area] "r"(save_area), [zeros] "r"(save_area + 900)
        : "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
          "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    if (save_area[512] != 2) SHOW(round);
  }
}

MAIN(SCENARIO(xsave_operands), SCENARIO(xsave_of_zeros), SCENARIO(tables), SCENARIO(compiled),
     SCENARIO(generated))
