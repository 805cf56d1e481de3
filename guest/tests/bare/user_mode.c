// Reads the time in every way there is, in rings 0 and 3, and raises two real #GPs in between.

#include "bare.h"

enum { USER_DATA = 0x23, USER_CODE = 0x2b, TASK = 0x30, USER_PAGE = 4 };
enum { GENERAL_PROTECTION = 13, LEAVE = 0x80, TSC_MSR = 0x10 };

struct frame {
  uint64_t rip, cs, rflags, rsp, ss;
};

/// mov %ax, %ds; ret
static const uint8_t load_segment[] = {0x8e, 0xd8, 0xc3};
/// rdtsc; shl $32, %rdx; or %rdx, %rax; ret. As data, it is not rewritten.
static const uint8_t read_tsc[] = {0x0f, 0x31, 0x48, 0xc1, 0xe2, 0x20, 0x48, 0x09, 0xd0, 0xc3};

static uint8_t stacks[2][4096] __attribute__((aligned(16)));
static volatile unsigned faults, in_order;
static uint64_t latest;

static void note(uint64_t time) {
  // The host's own counter would be far ahead.
  in_order += time >= latest && time - latest < 60000000000;
  latest = time;
}

static void provoke_fault(void) { __asm__ volatile("call *%0" : : "r"(load_segment), "a"(0xfff8)); }

__attribute__((interrupt)) static void on_fault(struct frame* frame, uint64_t error) {
  faults += error == 0xfff8;
  frame->rip += 2;
}

static void in_ring_3(void) {
  note(now());
  provoke_fault();
  note(run_hidden(read_tsc));
  __asm__ volatile("int %0" : : "i"(LEAVE) : "memory");
}

static void back_in_ring_0(void) {
  note(now());
  print_line("readings in order ", in_order);
  print_line("faults ", faults);
  power_off();
}

static void open_first_pages_to_ring_3(void) {
  uint64_t root;
  __asm__ volatile("mov %%cr3, %0" : "=r"(root));
  volatile uint64_t* entry = (uint64_t*)root;
  for (int level = 0; level < 3; ++level) entry = (uint64_t*)((*entry |= USER_PAGE) & ~0xfffUL);
  __asm__ volatile("mov %0, %%cr3" : : "r"(root) : "memory");
}

static void load_descriptors(void) {
  static uint32_t task_state[26];
  static uint64_t gdt[8] = {
      0, 0, 0xaf9b000000ffff, 0xcf93000000ffff, 0xcff3000000ffff, 0xaffb000000ffff};
  task_state[1] = (uintptr_t)stacks[0] + sizeof stacks[0];
  task_state[25] = sizeof task_state << 16;  // No I/O bitmap.
  gdt[TASK / 8] = 0x89ULL << 40 | (uintptr_t)task_state << 16 | (sizeof task_state - 1);
  const struct table_register table = {sizeof gdt - 1, gdt};
  __asm__ volatile("lgdt %0; ltr %w1" : : "m"(table), "r"(TASK) : "memory");
}

void start(void) {
  open_first_pages_to_ring_3();
  load_descriptors();
  set_handler(GENERAL_PROTECTION, on_fault);
  set_handler(LEAVE, back_in_ring_0);

  uint32_t low, high;
  note(now());
  __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(TSC_MSR));
  note((uint64_t)high << 32 | low);
  provoke_fault();

  // A kernel's own value for CR4 has no TSD.
  __asm__ volatile("mov %0, %%cr4" : : "r"(0x20UL));
  __asm__ volatile("push %0; push %1; push $2; push %2; push %3; iretq"
                   :
                   : "i"(USER_DATA), "r"(stacks[1] + sizeof stacks[1]), "i"(USER_CODE),
                     "r"(in_ring_3)
                   : "memory");
}
