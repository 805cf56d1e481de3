// build: -pthread
// What a program learns about its processor, and what becomes of its AVX-512 registers.

#define _GNU_SOURCE
#include <cpuid.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenarios.h"

struct Answer {
  unsigned eax, ebx, ecx, edx;
};

static struct Answer ask(unsigned leaf, unsigned subleaf) {
  struct Answer answer = {0};
  __get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
  return answer;
}

#define FEATURE(name) \
  if (__builtin_cpu_supports(name)) puts(name)

static void features(void) {
  FEATURE("sse4.2");
  FEATURE("avx");
  FEATURE("avx2");
  FEATURE("fma");
  FEATURE("avx512f");
  FEATURE("avx512bw");
  FEATURE("avx512cd");
  FEATURE("avx512dq");
  FEATURE("avx512vl");
  FEATURE("aes");
  FEATURE("avx512ifma");
  FEATURE("avx512vbmi");
  FEATURE("avx512vbmi2");
  FEATURE("avx512vnni");
  FEATURE("avx512bf16");
  FEATURE("avx512fp16");
  FEATURE("avxvnni");
  FEATURE("gfni");
  FEATURE("vaes");
  FEATURE("vpclmulqdq");
}

static void description(void) {
  for (unsigned leaf = 0x80000002; leaf <= 0x80000004; ++leaf) {
    const struct Answer name = ask(leaf, 0);
    printf("%.16s|", (const char*)&name);
  }
  SHOW(ask(0, 0).ebx);
  SHOW(ask(1, 0).eax);
  SHOW(sysconf(_SC_LEVEL3_CACHE_SIZE));
  SHOW(ask(0xb, 0).ebx);
}

static void lazy_saves(void) { SHOW(ask(0xd, 1).eax); }

/// Also those that the processor lacks or hides.
static void every_leaf(void) {
  for (unsigned range = 0; range < 4; ++range) {
    for (unsigned leaf = range << 30; leaf < (range << 30) + 0x22; ++leaf) {
      for (unsigned subleaf = 0; subleaf < 4; ++subleaf) {
        struct Answer answer;
        __cpuid_count(leaf, subleaf, answer.eax, answer.ebx, answer.ecx, answer.edx);
        printf("%x %x %x %x\n", answer.eax, answer.ebx, answer.ecx, answer.edx);
      }
    }
  }
}

static void prefixed(void) {
  unsigned leaf = 0, vendor;
  __asm__ volatile(".byte 0x3e, 0x48; cpuid" : "+a"(leaf), "=b"(vendor) : : "rcx", "rdx");
  __asm__ volatile(".byte 0x66; rdtsc; xor %%eax, %%eax; xor %%edx, %%edx"
                   :
                   :
                   : "rax", "rdx", "cc");
  SHOW(vendor);
}

static void pin(unsigned cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
}

/// Prints only what is wrong, since the processors have other numbers in a native run.
static void identity(void) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  unsigned last_apic = -1;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    pin(cpu);
    unsigned long id;
    unsigned aux, limit = -1, told;
    __asm__ volatile("rdpid %0" : "=r"(id));
    __asm__ volatile("rdtscp" : "=c"(aux) : : "rax", "rdx");
    __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(0x7b) : "cc");
    getcpu(&told, NULL);
    if (id != cpu || aux != cpu || limit != cpu || told != cpu) {
      printf("on %u: rdpid %lu, rdtscp %u, lsl %u, getcpu %u\n", cpu, id, aux, limit, told);
    }
    const unsigned apic = ask(1, 0).ebx >> 24;
    if (apic == last_apic) printf("on %u: the APIC id is still %u\n", cpu, apic);
    last_apic = apic;
  }
}

// ---- These need AVX-512. The compiler is not told of it, and so leaves those registers alone.

struct Wide {
  uint64_t low[8], high[8], mask;
};

static void set_wide(uint64_t value) {
  __asm__ volatile("vpbroadcastq %0, %%zmm15; vpbroadcastq %0, %%zmm31; kmovq %0, %%k7"
                   :
                   : "r"(value)
                   : "xmm15");
}

static struct Wide get_wide(void) {
  struct Wide wide;
  __asm__ volatile("vmovups %%zmm15, %0; vmovups %%zmm31, %1; kmovq %%k7, %2"
                   : "=m"(wide.low), "=m"(wide.high), "=m"(wide.mask));
  return wide;
}

static void print_wide(struct Wide wide) {
  printf("%lx %lx %lx %lx\n", wide.low[7], wide.high[0], wide.high[7], wide.mask);
}

enum { kMasks = 5, kHalves = 6, kWholes = 7 };

static uint64_t* component(void* area, unsigned number) {
  return (uint64_t*)((char*)area + ask(0xd, number).ebx);
}

static struct Wide in_handler, in_frame;
static long frame_size;
static char signal_stack[65536];

static void on_signal(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  in_handler = get_wide();
  void* area = ((ucontext_t*)context)->uc_mcontext.fpregs;
  in_frame.low[7] = component(area, kHalves)[15 * 4 + 3];
  in_frame.high[7] = component(area, kWholes)[15 * 8 + 7];
  in_frame.mask = component(area, kMasks)[7]++;
  frame_size = signal_stack + sizeof signal_stack - (char*)context;
  set_wide(0xbad);
}

static void wide_signal(void) {
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  sigaction(SIGUSR1,
            &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
  set_wide(0x1122334455667788);
  kill(getpid(), SIGUSR1);
  print_wide(get_wide());
  print_wide(in_handler);
  print_wide(in_frame);
  SHOW(frame_size <= (long)getauxval(AT_MINSIGSTKSZ));
}

static void* keep_wide(void* value) {
  set_wide((uintptr_t)value);
  for (int i = 0; i < 20; ++i) sched_yield();
  const struct Wide wide = get_wide();
  return (void*)(wide.low[7] + wide.high[7] + wide.mask);
}

static void wide_threads(void) {
  pthread_t threads[3];
  pin(sched_getcpu());
  for (uintptr_t i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, keep_wide, (void*)(i + 1));
  for (int i = 0; i < 3; ++i) {
    void* sum;
    pthread_join(threads[i], &sum);
    SHOW(sum);
  }
}

static void wide_xsave(void) {
  static char area[4096] __attribute__((aligned(64)));
  set_wide(0x8877665544332211);
  __asm__ volatile("xsave %0" : "+m"(area) : "a"(0xe7), "d"(0));
  set_wide(0);
  __asm__ volatile("xrstor %0" : : "m"(area), "a"(0xe7), "d"(0) : "xmm15");
  print_wide(get_wide());
  SHOW(component(area, kWholes)[15 * 8]);
}

void hold_wide(void) __attribute__((noinline));
void hold_wide(void) { __asm__ volatile(""); }

/// For a debugger.
static void wide_held(void) {
  set_wide(0x1234);
  hold_wide();
  print_wide(get_wide());
}

/// Each loop shows its progress in only one kind of register.
static void wide_loops(void) {
  static const uint64_t kLast[8] = {[7] = 1};
  static const uint64_t kCount[8] = {[7] = 10000000};
  __asm__ volatile(
      "vmovups %1, %%zmm1; vmovups %0, %%zmm2; vmovups %0, %%zmm29\n"
      "1: vpsubq %%zmm1, %%zmm2, %%zmm2; vptestmq %%zmm2, %%zmm2, %%k1; kortestb %%k1, %%k1; jnz "
      "1b\n"
      "2: vpsubq %1, %%zmm29, %%zmm29; vptestmq %%zmm29, %%zmm29, %%k1; kortestb %%k1, %%k1; jnz "
      "2b\n"
      "kxnorq %%k1, %%k1, %%k1; kmovq 56+%0, %%k6\n"
      "3: kaddq %%k1, %%k6, %%k6; kortestq %%k6, %%k6; jnz 3b; vzeroupper"
      :
      : "o"(kCount), "m"(kLast)
      : "xmm1", "xmm2", "cc");
}

/// The RDRAND comes after instructions that Capstone 4 does not know.
static void wide_then_unstable(void) {
  uint64_t value;
  __asm__ volatile("vpternlogq $0x96, %%zmm17, %%zmm18, %%zmm19; kaddq %%k1, %%k2, %%k3; rdrand %0"
                   : "=r"(value)
                   :
                   : "cc");
  lseek(-1, value, SEEK_SET);
}

MAIN(SCENARIO(features), SCENARIO(description), SCENARIO(lazy_saves), SCENARIO(every_leaf),
     SCENARIO(prefixed), SCENARIO(identity), SCENARIO(wide_signal), SCENARIO(wide_threads),
     SCENARIO(wide_xsave), SCENARIO(wide_held), SCENARIO(wide_loops), SCENARIO(wide_then_unstable))
