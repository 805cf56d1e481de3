// Sends, blocks, awaits and handles signals.
// build: dynamic

#define _GNU_SOURCE
#include <fenv.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenarios.h"

static volatile int handled;
static volatile int last_value;
static int pipe_ends[2];

static void handle(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  sigaction(signal, &action, NULL);
}

static sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

static int is_blocked(int signal) {
  sigset_t set;
  sigprocmask(SIG_BLOCK, NULL, &set);
  return sigismember(&set, signal);
}

static void alarm_in(int milliseconds, int repeat) {
  const struct timeval time = {0, milliseconds * 1000};
  setitimer(ITIMER_REAL, &(struct itimerval){repeat ? time : (struct timeval){0}, time}, NULL);
}

static void count(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  ++handled;
  last_value = info->si_int;
}

static void describe(int signal, siginfo_t* info, void* context) {
  (void)context;
  stack_t stack;
  sigaltstack(NULL, &stack);
  printf("signal %d, code %d, own %d, value %d, blocked %d, stack flags %d\n", signal,
         info->si_code, info->si_pid == getpid(), info->si_code == SI_QUEUE ? info->si_int : 0,
         is_blocked(signal), stack.ss_flags);
}

static void masks(void) {
  sigset_t set = only(SIGUSR1);
  sigaddset(&set, SIGRTMIN);
  handle(SIGUSR1, describe, 0);
  handle(SIGRTMIN, describe, 0);
  sigprocmask(SIG_BLOCK, &set, NULL);
  for (int i = 1; i <= 2; ++i) {
    kill(getpid(), SIGUSR1);
    sigqueue(getpid(), SIGRTMIN, (union sigval){i});
  }
  sigset_t pending;
  sigpending(&pending);
  SHOW(sigismember(&pending, SIGUSR1));
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  SHOW(is_blocked(SIGUSR1));

  static char stack[64 * 1024];
  SHOW(sigaltstack(&(stack_t){stack, 0, 100}, NULL));
  SHOW(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL));
  handle(SIGWINCH, describe, SA_ONSTACK | SA_NODEFER | SA_RESETHAND);
  raise(SIGWINCH);
  raise(SIGWINCH);
  SHOW(signal(SIGKILL, SIG_IGN));
  SHOW(kill(getpid(), 65));
}

static void feed_pipe(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info, (void)context;
  if (++handled == 2) SHOW(write(pipe_ends[1], "x", 1));
}

static void interruption(void) {
  char byte;
  SHOW(pipe(pipe_ends));
  handle(SIGALRM, count, 0);
  alarm_in(20, 1);
  SHOW(read(pipe_ends[0], &byte, 1));
  handle(SIGALRM, count, SA_RESTART);
  SHOW(pause());
  struct timespec left = {0};
  SHOW(nanosleep(&(struct timespec){100, 0}, &left));
  SHOW(left.tv_sec > 50 && left.tv_sec <= 100);
  alarm_in(0, 0);
  handled = 0;
  handle(SIGALRM, feed_pipe, SA_RESTART);
  alarm_in(20, 1);
  const long result = read(pipe_ends[0], &byte, 1);
  alarm_in(0, 0);
  SHOW(result);
}

static void waiting(void) {
  const sigset_t set = only(SIGALRM);
  const sigset_t other = only(SIGUSR2);
  handle(SIGALRM, describe, 0);
  sigprocmask(SIG_BLOCK, &set, NULL);
  SHOW(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}));
  alarm_in(5, 0);
  SHOW(sigwaitinfo(&set, NULL));
  alarm_in(5, 0);
  SHOW(sigsuspend(&other));
  raise(SIGALRM);
  SHOW(ppoll(NULL, 0, NULL, &other));
  SHOW(is_blocked(SIGALRM) * 10 + is_blocked(SIGUSR2));
}

static void timers(void) {
  SHOW(alarm(100));
  SHOW(alarm(0) > 50);
  handle(SIGUSR1, count, 0);
  timer_t timer;
  struct sigevent event = {.sigev_signo = SIGUSR1, .sigev_value = {42}};
  SHOW(timer_create(CLOCK_REALTIME, &event, &timer));
  SHOW(timer_settime(timer, 0, &(struct itimerspec){{0, 3000000}, {0, 3000000}}, NULL));
  while (handled < 3) pause();
  SHOW(timer_delete(timer));
  SHOW(last_value);
  handled = 0;
  handle(SIGPROF, count, 0);
  setitimer(ITIMER_PROF, &(struct itimerval){{0}, {0, 5000}}, NULL);
  while (!handled) {
  }

  struct timespec before, after;
  clock_gettime(CLOCK_REALTIME, &before);
  SHOW(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &before, NULL));
  clock_gettime(CLOCK_MONOTONIC, &before);
  usleep(20000);
  clock_gettime(CLOCK_MONOTONIC, &after);
  SHOW((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 20000000);
  SHOW(nanosleep(&(struct timespec){0, -1}, NULL));
}

static void clobber(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info, (void)context;
  ++handled;
  last_value |= fegetround();
  fesetround(FE_DOWNWARD);
  __asm__ volatile("pcmpeqd %%xmm7, %%xmm7; fldpi; fstp %%st" ::: "xmm7");
  if (__builtin_cpu_supports("avx")) __asm__ volatile("vzeroall");
}

static void registers(void) {
  handle(SIGALRM, clobber, 0);
  fesetround(FE_UPWARD);
  const int avx = __builtin_cpu_supports("avx");
  const long in[4] = {1, 2, 3, 4};
  long out[4] = {0};
  alarm_in(2, 1);
  __asm__ volatile(
      "movups (%1), %%xmm7; test %3, %3; jz 1f; vmovups (%1), %%ymm7\n"
      "1: cmpl $10, %2; jl 1b\n"
      "movups %%xmm7, (%0); test %3, %3; jz 2f; vmovups %%ymm7, (%0); 2:" ::"r"(out),
      "r"(in), "m"(handled), "r"(avx)
      : "xmm7", "memory", "cc");
  alarm_in(0, 0);
  printf("%ld %ld %ld %ld\n", out[0], out[1], out[2], out[3]);
  SHOW(fegetround() == FE_UPWARD);
  SHOW(last_value);
}

/// Resumes at the address in RBX.
static void skip(int signal, siginfo_t* info, void* context) {
  greg_t* saved = ((ucontext_t*)context)->uc_mcontext.gregs;
  printf("signal %d, code %d, trap %lld, at rip %d, low address %d\n", signal, info->si_code,
         saved[REG_TRAPNO], (greg_t)info->si_addr == saved[REG_RIP], info->si_addr == (void*)8);
  saved[REG_RIP] = saved[REG_RBX];
}

#define TRY(code) \
  __asm__ volatile("lea 1f(%%rip), %%rbx;" code "; 1:" ::: "rax", "rbx", "rdx", "xmm0", "cc")

static void faults(void) {
  const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  for (int i = 0; i < 5; ++i) handle(signals[i], skip, 0);
  TRY("movb $0, 8");
  TRY("movabs 0x8000000000000000, %%al");
  TRY("ud2");
  TRY("int3");
  TRY("hlt");
  TRY("xor %%eax, %%eax; div %%eax");
  feenableexcept(FE_INVALID);
  TRY("xorps %%xmm0, %%xmm0; divss %%xmm0, %%xmm0");
}

static void null_pointer(void) { *(volatile int*)(long)handled = 1; }
static void aborts(void) { abort(); }
static void device_port(void) { __asm__ volatile("out %al, $0x80"); }
static void monitor_port(void) { __asm__ volatile("out %al, $0xe8"); }

static void unusable_stack(void) {
  handle(SIGSEGV, count, 0);
  __asm__ volatile("xor %esp, %esp; push %rax");
}

static void forged_return(void) { __asm__ volatile("xor %esp, %esp; mov $15, %eax; syscall"); }

static void spins(void) {
  handle(SIGINT, count, 0);
  puts("spinning");
  while (!handled) {
  }
  puts("sleeping");
  sleep(100);
}

MAIN(SCENARIO(masks), SCENARIO(interruption), SCENARIO(waiting), SCENARIO(timers),
     SCENARIO(registers), SCENARIO(faults), SCENARIO(null_pointer), SCENARIO(aborts),
     SCENARIO(device_port), SCENARIO(monitor_port), SCENARIO(unusable_stack),
     SCENARIO(forged_return), SCENARIO(spins))
