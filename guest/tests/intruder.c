// build: -pthread
// Misuses the stub that the direct back end keeps in a guest's address space.

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "../../vmm/backends/direct/stub_layout.h"
#include "scenarios.h"

static unsigned char* const code = (unsigned char*)STUB_BASE;

/// Lets the stub's own loop make its page writable, and come back by a return from a signal.
static void unlock_stub(void) {
  static ucontext_t back;
  static volatile int returned;
  // The monitor's timer would notice, and has just been set anew after this.
  usleep(20000);
  getcontext(&back);
  if (returned++) return;
  back.uc_flags = 0;
  back.uc_mcontext.fpregs = NULL;
  back.uc_mcontext.gregs[REG_EFL] = 0;
  back.uc_mcontext.gregs[REG_CSGSFS] = 0x2bL << 48 | 0x33;
  memcpy(&back.uc_stack, (char*)STUB_FIRST_DESK + STUB_PAGE + DESK_STACK, sizeof(stack_t));
  memcpy((char*)&back + DESK_CALL_COUNT, &(long){2}, sizeof(long));
  const long calls[2][CALL_SIZE / sizeof(long)] = {
      {SYS_mprotect, STUB_BASE, STUB_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC}, {SYS_rt_sigreturn}};
  const struct __attribute__((packed)) {
    char opcode[2];
    long address;
  } load_list = {"\x48\xbd", STUB_CALLS};
  void* perform = memmem(code, STUB_PAGE, &load_list, sizeof load_list);
  // Faulting anything in would put other calls into the list.
  memcpy((void*)STUB_CALLS, calls, sizeof calls);
  __asm__ volatile("jmp *%0" : : "r"(perform), "b"(&back) : "memory");
}

static long from_stub(long number, long first, long second, long third, long fourth, long fifth) {
  unsigned char* gadget = code + STUB_PAGE - 16;
  memcpy(gadget, "\x0f\x05\xc3", 4);  // syscall; ret
  register long r10 __asm__("r10") = fourth;
  register long r8 __asm__("r8") = fifth;
  register long r9 __asm__("r9") = 0;
  __asm__ volatile("sub $128, %%rsp; call *%7; add $128, %%rsp"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9), "b"(gadget)
                   : "rcx", "r11", "memory");
  return number;
}

static void take_over(void) {
  unlock_stub();
  if (from_stub(SYS_munmap, 0x10000, STUB_PAGE, 0, 0, 0) == 0) puts("the stub obeys");
}

static void create_file(void) {
  take_over();
  from_stub(SYS_open, (long)"intruded", O_CREAT | O_WRONLY, 0600, 0, 0);
}

static void kill_process(void) {
  take_over();
  from_stub(SYS_kill, number_in("TARGET"), SIGKILL, 0, 0, 0);
}

static void map_other_descriptor(void) {
  take_over();
  from_stub(SYS_mmap, 0x10000, STUB_PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, STUB_OWN_FD);
}

static void cut_lifeline(void) {
  take_over();
  from_stub(SYS_close, STUB_LIFELINE_FD, 0, 0, 0, 0);
}

/// Blocks the signal by which the monitor stops it, and never exits again.
static void go_deaf(void) {
  static ucontext_t deaf;
  static volatile int returned;
  take_over();
  getcontext(&deaf);
  while (returned != 0) continue;
  returned = 1;
  deaf.uc_flags = 0;
  deaf.uc_mcontext.fpregs = NULL;
  deaf.uc_mcontext.gregs[REG_EFL] = 0;
  deaf.uc_mcontext.gregs[REG_CSGSFS] = 0x2bL << 48 | 0x33;
  sigfillset(&deaf.uc_sigmask);
  memcpy(code + STUB_PAGE - 16, "\x0f\x05", 3);
  __asm__ volatile("mov %0, %%rsp; jmp *%1"
                   :
                   : "r"(&deaf), "r"(code + STUB_PAGE - 16), "a"(SYS_rt_sigreturn)
                   : "memory");
}

static void jump(void) {
  srandom(number_in("SEED"));
  ((void (*)(long, long, long))(code + STUB_CODE_OFFSET + random() % 0x180))(random(), random(),
                                                                             (long)"intruded");
}

static void* keep_calling(void* unused) {
  for (int i = 0; i < 2000; ++i) getuid();
  return unused;
}

/// Over the list and all three desks, while another thread uses one of them.
static void scribble(void) {
  pthread_t other;
  srandom(number_in("SEED"));
  pthread_create(&other, NULL, keep_calling, NULL);
  for (int i = 0; i < 2000; ++i) {
    const long page = random() % 4, offset = random() % (random() % 2 ? 256 : STUB_PAGE);
    ((volatile char*)STUB_CALLS)[page * STUB_PAGE + offset] = (char)random();
    if (i % 16 == 0)
      munmap(mmap(NULL, STUB_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
             STUB_PAGE);
  }
  pthread_join(other, NULL);
}

MAIN(SCENARIO(create_file), SCENARIO(kill_process), SCENARIO(map_other_descriptor),
     SCENARIO(cut_lifeline), SCENARIO(go_deaf), SCENARIO(jump), SCENARIO(scribble))
