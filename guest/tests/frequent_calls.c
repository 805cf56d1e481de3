// Small reads, writes and readings of the clock, made often enough to be answered inside the guest,
// and then whatever could tell the difference.
//
// build: dynamic -pthread

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "scenarios.h"

enum { OFTEN = 300, RECORDS = 3000, PAGE = 4096 };

static void need(int truth) {
  if (!truth) abort();
}

static void put(int fd, uint64_t value) { need(write(fd, &value, sizeof value) == sizeof value); }

static uint64_t get(int fd) {
  uint64_t value = 0;
  return read(fd, &value, sizeof value) == sizeof value ? value : UINT64_MAX;
}

static void put_many(int fd, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) put(fd, i);
}

static uint64_t get_many(int fd, uint64_t count) {
  uint64_t sum = 0;
  while (count-- > 0) sum = sum * 31 + get(fd);
  return sum;
}

static int create(const char* name) { return open(name, O_RDWR | O_CREAT | O_TRUNC, 0600); }

/// A file in which each record holds its number.
static int numbers(void) {
  const int fd = create("numbers");
  put_many(fd, RECORDS);
  lseek(fd, 0, SEEK_SET);
  return fd;
}

static uint64_t size_of(const char* name) {
  struct stat status;
  return stat(name, &status) == 0 ? (uint64_t)status.st_size : UINT64_MAX;
}

static uint64_t nanoseconds(clockid_t clock, int by_real_call) {
  struct timespec time;
  need((by_real_call ? syscall(SYS_clock_gettime, clock, &time) : clock_gettime(clock, &time)) ==
       0);
  return time.tv_sec * 1000000000UL + time.tv_nsec;
}

static void compute(uint64_t rounds) {
  for (volatile uint64_t i = 0; i < rounds; ++i) continue;
}

/// A random mixture, in which every result counts.
static void mixture(void) {
  int fds[] = {numbers(), open("numbers", O_RDWR), create("other"), -1};
  fds[3] = dup(fds[0]);
  uint64_t state = 1, sum = 0;
  static char buffer[40000];
  for (int round = 0; round < 50; ++round) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const int from = fds[state >> 62], to = fds[state >> 60 & 3];
    const unsigned kind = (state >> 50) % 6,
                   size = (state >> 30) % (round % 16 == 0 ? sizeof buffer : 90);
    for (unsigned i = 0; i < (size < 90 ? (state >> 20) % 400 : 3); ++i) {
      const off_t offset = (off_t)((state >> 8) * (i + 1) % 900000);
      if (kind <= 2) sum = sum * 31 + read(from, buffer, size) + buffer[size / 2];
      buffer[i % (size + 1)] = (char)sum;
      if (kind == 2 || kind == 3) sum += write(to, buffer, size);
      if (kind >= 4) sum += pwrite(to, buffer, size, offset);
      if (kind == 5) sum = sum * 31 + pread(from, buffer, size, offset / 2) + buffer[0];
    }
    sum = sum * 31 + lseek(from, round % 7 == 0 ? -lseek(from, 0, SEEK_CUR) : 0, SEEK_CUR);
  }
  show("results", sum);
  show("numbers", get_many(open("numbers", O_RDONLY), size_of("numbers") / 8));
  show("other", get_many(open("other", O_RDONLY), size_of("other") / 8));
}

static void descriptors(void) {
  const int in = numbers(), out = create("first");
  show("read", get_many(in, OFTEN));
  put_many(out, OFTEN);
  dup2(create("second"), out);
  put_many(out, OFTEN + 1);
  show("first", size_of("first"));
  show("second", size_of("second"));
  get_many(in, OFTEN);
  dup2(open("first", O_RDONLY), in);
  show("after dup2", get(in));
  put_many(out, OFTEN);
  close(out);
  show("closed", write(out, "x", 1) < 0 && errno == EBADF);
  put_many(open("/dev/null", O_WRONLY), RECORDS);
}

static void* get_some(void* fd) {
  show("thread", get_many(*(int*)fd, OFTEN));
  return NULL;
}

static void relatives(void) {
  int in = numbers();
  const int out = create("log");
  for (int child = 0; child < 3; ++child) {
    show("parent", get_many(in, OFTEN));
    put_many(out, OFTEN);
    (void)fflush(stdout);
    if (fork() == 0) {
      put(out, get_many(in, OFTEN));
      put_many(out, OFTEN);
      if (child == 1) __builtin_trap();
      _exit(0);
    }
    wait(NULL);
  }
  pthread_t thread;
  pthread_create(&thread, NULL, get_some, &in);
  pthread_join(thread, NULL);
  show("log", get_many(open("log", O_RDONLY), size_of("log") / 8));
}

static void mapped(void) {
  const int fd = numbers();
  volatile uint64_t* view = mmap(NULL, RECORDS * 8UL, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  uint64_t wrong = 0;
  for (uint64_t i = 0; i < OFTEN; ++i) {
    view[i] = 7 * i;
    wrong += get(fd) != 7 * i;
  }
  for (uint64_t i = OFTEN; i < 2UL * OFTEN; ++i) {
    put(fd, 9 * i);
    wrong += view[i] != 9 * i;
  }
  show("wrong", wrong);
}

static void bad_pointers(void) {
  char* page = mmap(NULL, 2UL * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(page + PAGE, PAGE);
  void* const places[] = {page + PAGE, (void*)(1UL << 63), (void*)bad_pointers};
  const int in = numbers(), out = create("out");
  for (int i = 0; i < 3; ++i) {
    get_many(in, OFTEN);
    show("read", read(in, places[i], 8) < 0 ? errno : 0);
    show("next", get(in));
    put_many(out, OFTEN);
    show("write", write(out, places[i], 8) < 0 ? errno : 0);
  }
  show("size", size_of("out"));
}

static int interrupted_fd;
static volatile uint64_t interruptions;

static void on_alarm(int number) {
  put(interrupted_fd, UINT64_MAX - number);
  ++interruptions;
}

static void signals(void) {
  interrupted_fd = create("out");
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
  uint64_t written = 0;
  while (interruptions < 20) put(interrupted_fd, written++);
  (void)signal(SIGALRM, SIG_IGN);
  lseek(interrupted_fd, 0, SEEK_SET);
  uint64_t next = 0, others = 0;
  for (uint64_t value = 0; (value = get(interrupted_fd)) != UINT64_MAX;)
    ++*(value == next ? &next : &others);
  show("all in order", next == written && others == interruptions);
}

static void size_limit(void) {
  const int out = create("out");
  put_many(out, OFTEN);
  (void)signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){16UL * OFTEN, RLIM_INFINITY});
  uint64_t count = 0;
  while (write(out, &count, sizeof count) > 0) ++count;
  show("fitted", count);
}

/// Takes the addresses below the C library, where TwinVM has put its routines.
static void squatter(void) {
  const int in = numbers();
  show("before", get_many(in, OFTEN));
  char line[512];
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps) != NULL) {
    if (strstr(line, "r-xp") == NULL || strpbrk(line, "/[") != NULL) continue;
    void* start = (void*)strtoul(line, NULL, 16);
    need(mmap(start, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
  }
  show("after", get_many(in, OFTEN));
}

static void clocks(void) {
  uint64_t backwards = 0, last = 0, stale = 0;
  for (int burst = 0; burst < 4; ++burst) {
    for (int i = 0; i < 5000 + burst * 37; ++i) {
      const uint64_t now = nanoseconds(CLOCK_MONOTONIC, i % 2000 == 0);
      backwards += now <= last;
      last = now;
      struct timeval coarse;
      const uint64_t before = nanoseconds(CLOCK_REALTIME, 0);
      gettimeofday(&coarse, NULL);
      backwards += coarse.tv_sec * 1000000UL + coarse.tv_usec < before / 1000;
    }
    // On any processor this takes over 5 ms.
    compute(40000000);
    stale += nanoseconds(CLOCK_MONOTONIC, 0) - last < 4000000;
  }
  show("backwards", backwards);
  show("stale", stale);
}

/// Its writes must appear though it makes no further call.
static void then_spin(void) {
  put_many(create("out"), OFTEN);
  compute(UINT64_MAX);
}

/// As a database does with its log: a word in a shared file says how much of another is written.
static void announce(void) {
  const int index = open("index", O_RDWR), out = create("out");
  volatile uint64_t* count = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, index, 0);
  for (uint64_t i = 1; i <= RECORDS; ++i) {
    put(out, i);
    if (i % 100 == 0) *count = i;
  }
}

static void then_crash(void) {
  put_many(create("out"), OFTEN);
  __builtin_trap();
}

/// Reads some of its input, and leaves the rest to the next program.
static void some_input(void) { show("read", get_many(STDIN_FILENO, OFTEN)); }

static void is_changed(void) {
  get_many(numbers(), OFTEN);
  show("jumps", *(const volatile uint8_t*)read == 0xe9);
}

MAIN(SCENARIO(mixture), SCENARIO(descriptors), SCENARIO(relatives), SCENARIO(mapped),
     SCENARIO(bad_pointers), SCENARIO(signals), SCENARIO(size_limit), SCENARIO(squatter),
     SCENARIO(clocks), SCENARIO(then_spin), SCENARIO(announce), SCENARIO(then_crash),
     SCENARIO(some_input), SCENARIO(is_changed))
