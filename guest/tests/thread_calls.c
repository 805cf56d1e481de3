// Threads that cooperate, compete and end in various ways.
// build: dynamic -fopenmp

#define _GNU_SOURCE
#include <glob.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "scenarios.h"

enum { kThreads = 4 };

static pthread_t threads[kThreads];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile long counter;
static atomic_int flag;
static _Thread_local long own = 5;

static void start_all(void* (*work)(void*)) {
  for (long i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
}

static long join_all(void) {
  long sum = 0;
  for (int i = 0; i < kThreads; ++i) {
    void* result;
    pthread_join(threads[i], &result);
    sum += (long)result;
  }
  return sum;
}

static void* take_turns(void* index) {
  for (int round = 0; round < 50; ++round) {
    pthread_mutex_lock(&mutex);
    while (counter % kThreads != (long)index) pthread_cond_wait(&changed, &mutex);
    own += ++counter;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
  }
  return (void*)own;
}

static void conditions(void) {
  start_all(take_turns);
  SHOW(join_all());
  SHOW(own);
  struct timespec soon;
  clock_gettime(CLOCK_REALTIME, &soon);
  soon.tv_nsec = soon.tv_nsec < 990000000 ? soon.tv_nsec + 5000000 : soon.tv_nsec;
  pthread_mutex_lock(&mutex);
  SHOW(pthread_cond_timedwait(&changed, &mutex, &soon));
}

/// Makes no system call, so only preemption lets the others go on.
static void* spin_for_turn(void* index) {
  double sum = (long)index;
  for (int round = 0; round < 3; ++round) {
    while (flag % kThreads != (long)index) __builtin_ia32_pause();
    sum = sum * 1.5 + flag++;
  }
  return (void*)(long)(sum * 1000);
}

static void spinning(void) {
  start_all(spin_for_turn);
  SHOW(join_all());
}

static void* race(void* unused) {
  for (long i = 0; i < 20000000; ++i) ++counter;
  return unused;
}

static void racing(void) {
  start_all(race);
  join_all();
  SHOW(counter > 0 && counter <= kThreads * 20000000L);
}

static void parallel_loop(void) {
  long sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(kThreads)
  for (long i = 1; i < 20000000; ++i) sum += 20000000 % i;
  SHOW(sum);
}

static long futex(void* word, int operation, int value, long second, void* other, int third) {
  return syscall(SYS_futex, word, operation, value, second, other, third);
}

static int first_word, second_word;

static void* wait_at_first_word(void* index) {
  return (void*)futex(&first_word, FUTEX_WAIT_BITSET, 0, 0, NULL, 1 << (long)index);
}

static void futexes(void) {
  SHOW(futex(&first_word, FUTEX_WAIT, 1, 0, NULL, 0));
  SHOW(futex(&first_word, FUTEX_WAIT, 0, (long)&(struct timespec){0, 1000000}, NULL, 0));
  SHOW(futex((char*)&first_word + 1, FUTEX_WAKE, 1, 0, NULL, 0));
  SHOW(futex(NULL, FUTEX_WAIT, 0, 0, NULL, 0));
  start_all(wait_at_first_word);
  for (long moved = 0; moved < kThreads; usleep(1000)) {
    moved += futex(&first_word, FUTEX_CMP_REQUEUE, 0, kThreads, &second_word, 0);
  }
  SHOW(futex(&first_word, FUTEX_WAKE, kThreads, 0, NULL, 0));
  SHOW(futex(&second_word, FUTEX_WAKE_BITSET, kThreads, 0, NULL, 0x5));
  SHOW(futex(&first_word, FUTEX_WAKE_OP, 1, 1, &second_word,
             FUTEX_OP(FUTEX_OP_ADD, 7, FUTEX_OP_CMP_GT, 0)));
  SHOW(futex(&first_word, FUTEX_WAKE_OP, 1, 2, &second_word,
             FUTEX_OP(FUTEX_OP_XOR, 1, FUTEX_OP_CMP_EQ, 7)));
  SHOW(second_word);
  SHOW(join_all());
}

static void* lock_and_end(void* robust) { return (void*)(long)pthread_mutex_lock(robust); }

static void robust_mutex(void) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
  pthread_create(&threads[0], NULL, lock_and_end, &mutex);
  pthread_join(threads[0], NULL);
  SHOW(pthread_mutex_lock(&mutex));
}

static void mark_own(int signal) { own = signal; }

static void* spin_until_marked(void* unused) {
  while (*(volatile long*)&own == 5) {
  }
  (void)unused;
  return (void*)own;
}

static void* sleep_for_long(void* unused) {
  sleep(100);
  return unused;
}

static void signals(void) {
  signal(SIGUSR1, mark_own);
  start_all(spin_until_marked);
  for (int i = 0; i < kThreads; ++i) pthread_kill(threads[i], SIGUSR1);
  SHOW(join_all());
  SHOW(own);
  start_all(sleep_for_long);
  for (int i = 0; i < kThreads; ++i) pthread_cancel(threads[i]);
  SHOW(join_all() == kThreads * (long)PTHREAD_CANCELED);
}

static void* outlive(void* main_thread) {
  SHOW(pthread_join((pthread_t)main_thread, NULL));
  puts("done");
  return NULL;
}

static void main_ends_first(void) {
  pthread_create(&threads[0], NULL, outlive, (void*)pthread_self());
  pthread_exit(NULL);
}

static void exit_among_spinners(void) { start_all(spin_until_marked); }

static void* replace_process(void* unused) {
  execlp("echo", "echo", "done", NULL);
  return unused;
}

static void exec_among_spinners(void) {
  pthread_t thread;
  start_all(spin_until_marked);
  pthread_create(&thread, NULL, replace_process, NULL);
  join_all();
}

static void* wait_for_mutex(void* unused) {
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  return unused;
}

static void names(void) {
  char name[16];
  glob_t found;
  pthread_mutex_lock(&mutex);
  start_all(wait_for_mutex);
  SHOW(pthread_setname_np(threads[1], "second"));
  for (int i = 0; i < kThreads; ++i)
    puts(pthread_getname_np(threads[i], name, sizeof name) == 0 ? name : "?");
  SHOW(glob("/proc/self/task/*/../../comm", 0, NULL, &found) == 0 ? found.gl_pathc : 0);
  pthread_mutex_unlock(&mutex);
  join_all();
}

MAIN(SCENARIO(conditions), SCENARIO(spinning), SCENARIO(racing), SCENARIO(parallel_loop),
     SCENARIO(futexes), SCENARIO(robust_mutex), SCENARIO(signals), SCENARIO(names),
     SCENARIO(main_ends_first), SCENARIO(exit_among_spinners), SCENARIO(exec_among_spinners))
