// The instructions and events that a trace has special cases for, each with an effect on the
// output.
//
// build: dynamic -g -pthread

#include <immintrin.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kPage = 4096, kBytes = 2 * kPage, kRounds = 40 };

static _Alignas(kPage) unsigned char bytes[kBytes];
static uint64_t hash;
static sigjmp_buf way_out;

static void mix(uint64_t value) { hash = (hash ^ value) * 0x100000001b3; }

static void strings(size_t round) {
  unsigned char* to = bytes + kPage - 100;
  const unsigned char* from = bytes + round;
  size_t count = 300;
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  // It feeds on its own output, and then goes backward.
  to = bytes + 503, from = bytes + 500, count = 20;
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  to = bytes + 800, from = bytes + 700, count = 5;
  __asm__ volatile("std; rep movsq; cld" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  to = bytes + 1001, count = 9;
  __asm__ volatile("rep stosl" : "+D"(to), "+c"(count) : "a"(hash) : "memory");
  to = bytes + 1200, count = 400;
  __asm__ volatile("repne scasb" : "+D"(to), "+c"(count) : "a"(round) : "memory", "cc");
  mix(count);
}

__attribute__((target("avx2"))) static void gather(void) {
  const __m128i found =
      _mm_i32gather_epi32((const int*)bytes, _mm_set_epi32(1900, 600, 1500, 3), 4);
  mix(_mm_extract_epi64(found, 0) + _mm_extract_epi64(found, 1));
}

static void operands(size_t round) {
  uint64_t word = 0;
  __asm__ volatile("add %1, %0" : "+m"(*(uint64_t*)(bytes + kPage - 3)) : "r"(hash) : "cc");
  __asm__ volatile("bt %2, %1; setc %b0" : "+r"(word) : "m"(bytes), "r"(20000 + round) : "cc");
  __asm__ volatile("xlat; mov %%al, %%ah" : "+a"(word) : "b"(bytes + 3000) : "memory");
  __asm__ volatile("lea -128(%%rsp), %%rsp; push %1; pop %0; lea 128(%%rsp), %%rsp"
                   : "=r"(word)
                   : "m"(*(uint64_t*)(bytes + 5000)), "0"(word));
  mix(word);
  mix((uint64_t)((long double)bytes[6000 + round] / 3 * 1000));
  if (__builtin_cpu_supports("avx2")) gather();
}

static void leave(int number) { siglongjmp(way_out, number); }

static void exceptions(void) {
  signal(SIGFPE, leave);
  signal(SIGSEGV, leave);
  if (sigsetjmp(way_out, 1) == 0)
    __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" : : : "rax", "rcx", "rdx", "cc");
  if (sigsetjmp(way_out, 1) == 0)
    __asm__ volatile("movaps (%0), %%xmm0" : : "r"(bytes + 1) : "xmm0");
  signal(SIGFPE, SIG_DFL);
  signal(SIGSEGV, SIG_DFL);
}

static void generated_code(void) {
  unsigned char* code =
      mmap(NULL, kPage, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < 4; ++i) {
    const unsigned char load_and_return[] = {0xb8, bytes[7000 + i], 0, 0, 0, 0xc3};
    memcpy(code, load_and_return, sizeof load_and_return);
    mix(((int (*volatile)(void))code)());
  }
}

static void* work(void* unused) {
  for (size_t round = 0; round < kRounds; ++round) {
    strings(round);
    operands(round);
    for (size_t i = round; i < kBytes; i += 97) mix(bytes[i]);
  }
  return unused;
}

int main(void) {
  for (size_t i = 0; i < kBytes; ++i) bytes[i] = i * i >> 3;
  exceptions();
  generated_code();
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
  const pid_t child = fork();
  if (child != 0) waitpid(child, NULL, 0);
  work(NULL);
  printf("%lx\n", hash);
  return write(STDOUT_FILENO, bytes + 7500, 16) == 16 ? 0 : 1;
}
