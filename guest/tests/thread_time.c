// Which thread uses the time, which gets the signal, and which runs where.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "scenarios.h"

static const long kMillisecond = 1000 * 1000;

static atomic_int stop, in_main, in_worker;
static pthread_t worker;

static void count(int number) {
  (void)number;
  ++*(gettid() == getpid() ? &in_main : &in_worker);
}

static void* burn(void* unused) {
  while (!stop) {
  }
  return unused;
}

static void start_worker(void* (*work)(void*)) {
  stop = in_main = in_worker = 0;
  pthread_create(&worker, NULL, work, NULL);
}

static void end_worker(void) {
  stop = 1;
  pthread_join(worker, NULL);
}

static long reading(clockid_t clock) {
  struct timespec time;
  if (clock_gettime(clock, &time) != 0) return -1;
  return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
}

static clockid_t workers_clock(void) {
  clockid_t clock = 0;
  pthread_getcpuclockid(worker, &clock);
  return clock;
}

static timer_t start_timer(clockid_t clock, int signal_number, long delay) {
  timer_t timer = NULL;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
  signal(signal_number, count);
  timer_create(clock, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, delay}}, NULL);
  return timer;
}

/// No timer here repeats. On a slow host its handler would be all that runs.
static void* burn_until_sampled(void* timer) {
  for (int taken = 0; taken < 5; ++taken) {
    setitimer(*(const int*)timer, &(struct itimerval){.it_value = {0, 5000}}, NULL);
    while (in_main + in_worker == taken) {
    }
  }
  return NULL;
}

static void samples(void) {
  int kinds[][2] = {{ITIMER_PROF, SIGPROF}, {ITIMER_VIRTUAL, SIGVTALRM}};
  for (int i = 0; i < 2; ++i) {
    in_main = in_worker = 0;
    signal(kinds[i][1], count);
    pthread_create(&worker, NULL, burn_until_sampled, kinds[i]);
    pthread_join(worker, NULL);
    SHOW(in_worker > in_main);
  }
}

static long own_usage(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 * kMillisecond +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

/// However slow the host is, a worker gets far ahead of a thread that sleeps for longer and longer.
static void clocks(void) {
  const long delay = 40 * kMillisecond;
  const long own = reading(CLOCK_THREAD_CPUTIME_ID);
  start_worker(burn);
  const clockid_t clock = workers_clock();
  const timer_t idle = start_timer(CLOCK_THREAD_CPUTIME_ID, SIGUSR1, delay);
  int ahead = 0;
  for (long nap = 2 * delay; !ahead && nap < 20000 * kMillisecond; nap *= 2) {
    const struct timespec time = {nap / (1000 * kMillisecond), nap % (1000 * kMillisecond)};
    if (clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &time, NULL) == EINVAL) break;
    const long theirs = reading(clock);
    ahead = theirs > delay && theirs > 2 * (reading(CLOCK_THREAD_CPUTIME_ID) - own) &&
            theirs > 2 * (own_usage() - own);
  }
  SHOW(ahead);
  timer_delete(idle);
  SHOW(in_main + in_worker <= (reading(CLOCK_THREAD_CPUTIME_ID) - own) / delay);
  const long theirs = reading(clock);
  SHOW(reading(CLOCK_PROCESS_CPUTIME_ID) >= own + theirs);

  in_main = in_worker = 0;
  const timer_t busy = start_timer(clock, SIGUSR2, 5 * kMillisecond);
  while (in_main + in_worker == 0) usleep(5000);
  timer_delete(busy);
  end_worker();
}

static void time_limit(void) {
  signal(SIGXCPU, count);
  SHOW(setrlimit(RLIMIT_CPU, &(struct rlimit){0, 100}));
  const long end = reading(CLOCK_PROCESS_CPUTIME_ID) + 3000 * kMillisecond;
  while (in_main == 0 && reading(CLOCK_PROCESS_CPUTIME_ID) < end) {
  }
  SHOW(in_main > 0);
}

static void* look_at_self(void* unused) {
  char text[32] = "";
  SHOW(read(open("/proc/thread-self/stat", O_RDONLY), text, sizeof text - 1) > 0);
  SHOW(atoi(text) == gettid());
  SHOW(setpriority(PRIO_PROCESS, 0, 19));
  SHOW(kill(gettid(), SIGUSR1));
  return unused;
}

static void identity(void) {
  signal(SIGUSR1, count);
  start_worker(look_at_self);
  end_worker();
  SHOW(in_worker);
  SHOW(getpriority(PRIO_PROCESS, 0));
}

static int last_cpu;

static void* check_cpu(void* unused) {
  for (int i = 0; i < 5; ++i) {
    in_worker += sched_getcpu() != last_cpu;
    usleep(1000);
  }
  return unused;
}

static void affinity(void) {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) last_cpu = cpu;
  }
  CPU_ZERO(&set);
  CPU_SET(last_cpu, &set);
  SHOW(sched_setaffinity(0, sizeof set, &set));
  SHOW(sched_getcpu() == last_cpu);
  sched_getaffinity(0, sizeof set, &set);
  SHOW(CPU_COUNT(&set));
  start_worker(check_cpu);
  end_worker();
  SHOW(in_worker);
}

static void* mark(void* unused) {
  in_worker = 1;
  return unused;
}

/// A thread under SCHED_FIFO keeps its processor from one of the same priority.
static void real_time(void) {
  affinity();
  if (SHOW(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1})), errno != 0) return;
  start_worker(mark);
  for (const long end = reading(CLOCK_MONOTONIC) + 50 * kMillisecond;
       reading(CLOCK_MONOTONIC) < end;) {
  }
  const int ran_early = in_worker;
  end_worker();
  SHOW(ran_early);
}

static void orphan(void) {
  const pid_t parent = getppid();
  signal(SIGUSR1, count);
  prctl(PR_SET_PDEATHSIG, SIGUSR1);
  puts("watching");
  for (int i = 0; i < 2000 && in_main == 0; ++i) usleep(10000);
  SHOW(in_main);
  SHOW(getppid() != parent);
}

MAIN(SCENARIO(samples), SCENARIO(clocks), SCENARIO(time_limit), SCENARIO(identity),
     SCENARIO(affinity), SCENARIO(real_time), SCENARIO(orphan))
