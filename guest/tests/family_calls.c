// build: dynamic -D_GNU_SOURCE -pthread
// Making processes, waiting for them, and what they inherit.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "attempt.h"
#include "children.h"

static void statuses(void) {
  SHOW(wait(NULL));
  SHOW(end_of(CHILD(exit(7))));
  SHOW(end_of(CHILD(raise(SIGUSR1))));
  const pid_t sleeper = CHILD(for (;;) pause());
  SHOW(waitpid(sleeper, NULL, WNOHANG));
  SHOW(waitpid(sleeper, NULL, 0x100000));
  kill(sleeper, SIGSTOP);
  SHOW(status_of(sleeper, WUNTRACED));
  kill(sleeper, SIGTERM);  // It waits until the child is continued.
  usleep(20000);
  SHOW(waitpid(sleeper, NULL, WNOHANG));
  kill(sleeper, SIGCONT);
  siginfo_t info;
  SHOW(waitid(P_PID, sleeper, &info, WEXITED | WNOWAIT));
  printf("%d %d %d\n", info.si_code, info.si_status, info.si_pid == sleeper);
  SHOW(kill(sleeper, 0));
  SHOW(end_of(sleeper));
  SHOW(kill(sleeper, 0));

  const pid_t spinner = CHILD(for (;;) __asm__ volatile(""));
  kill(spinner, SIGSTOP);
  SHOW(status_of(spinner, WUNTRACED));
  kill(spinner, SIGCONT);
  SHOW(status_of(spinner, WCONTINUED));
  kill(spinner, SIGKILL);
  SHOW(end_of(spinner));
}

static void child_signals(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  sigprocmask(SIG_BLOCK, &set, NULL);
  const pid_t child = CHILD(exit(3));
  siginfo_t info;
  SHOW(sigwaitinfo(&set, &info));
  printf("%d %d %d\n", info.si_code, info.si_status, info.si_pid == child);
  SHOW(end_of(child));
  signal(SIGCHLD, SIG_IGN);
  CHILD(usleep(10000));
  SHOW(wait(NULL));
}

static void orphans(void) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t top = getpid();
  const struct Baton go = make_baton();
  SHOW(end_of(CHILD(CHILD(await(go); exit(getppid() == top ? 5 : 6)))));
  pass(go);
  SHOW(end_of(-1));
  SHOW(end_of(
      CHILD(CHILD(prctl(PR_SET_PDEATHSIG, SIGUSR2); pass(go); for (;;) pause()); await(go))));
  SHOW(end_of(-1));
}

static void pidfds(void) {
  const pid_t child = CHILD(for (;;) pause());
  const int fd = (int)syscall(SYS_pidfd_open, child, 0);
  struct pollfd entry = {fd, POLLIN, 0};
  SHOW(poll(&entry, 1, 0));
  SHOW(syscall(SYS_pidfd_send_signal, fd, SIGTERM, NULL, 0));
  SHOW(poll(&entry, 1, -1));
  siginfo_t info;
  SHOW(waitid(P_PIDFD, fd, &info, WEXITED));
  SHOW(info.si_status);
  SHOW(syscall(SYS_pidfd_send_signal, fd, SIGTERM, NULL, 0));
}

static int store_and_end(void* word) {
  *(volatile int*)word = 9;
  return 4;
}

static void* execute(void* unused) {
  execlp("echo", "echo", "from a thread", NULL);
  return unused;
}

static void* spin(void* unused) {
  for (;;) __asm__ volatile("");
  return unused;
}

static void ways_to_start(void) {
  pid_t child;
  posix_spawnp(&child, "echo", NULL, NULL, (char*[]){"echo", "spawned", NULL}, environ);
  SHOW(end_of(child));
  SHOW(posix_spawnp(&child, "/absent", NULL, NULL, (char*[]){"absent", NULL}, environ));
  SHOW(system("exit 3"));
  static char stack[1 << 16];
  volatile int word = 0;
  SHOW(status_of(clone(store_and_end, stack + sizeof stack, 0, (void*)&word), __WCLONE));
  SHOW(word);
  SHOW(end_of(clone(store_and_end, stack + sizeof stack, CLONE_VM | SIGCHLD, (void*)&word)));
  SHOW(word);
  pthread_t thread;
  SHOW(end_of(CHILD(pthread_create(&thread, NULL, spin, NULL);
                    pthread_create(&thread, NULL, execute, NULL); spin(NULL))));
  SHOW(end_of(CHILD(pthread_create(&thread, NULL, spin, NULL); usleep(5000); exit(2))));
}

static void inheritance(void) {
  const int fd = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600);
  alarm(100);
  SHOW(end_of(CHILD(SHOW(write(fd, "abc", 3)); SHOW(alarm(0)); SHOW(chdir("/")); close(fd))));
  SHOW(lseek(fd, 0, SEEK_CUR));
  SHOW(access("file", F_OK));
  char* pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages, 1, 3 * 4096);
  madvise(pages, 4096, MADV_WIPEONFORK);
  madvise(pages + 4096, 4096, MADV_DONTFORK);
  SHOW(end_of(CHILD(SHOW(pages[0]); SHOW(attempt(pages + 4096, PROT_READ)); SHOW(pages[8192]))));
  SHOW(pages[0]);
  SHOW(end_of(CHILD(while (clock() < CLOCKS_PER_SEC / 20){})));
  struct rusage usage;
  getrusage(RUSAGE_CHILDREN, &usage);
  SHOW(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec >= 40000 || usage.ru_utime.tv_sec > 0);
}

enum { kSize = 7 << 20 };

/// Writes, reads into, unmaps and drops parts of the memory at random, and sums what is left.
static unsigned long churn(unsigned char* memory, unsigned* seed) {
  const int zeros = open("/dev/zero", O_RDONLY);
  for (int i = 0; i < 40; ++i) {
    unsigned char* page = memory + rand_r(seed) % (kSize / 4096 - 40) * 4096L;
    const size_t size = (1 + rand_r(seed) % 40) * 4096L;
    switch (rand_r(seed) % 6) {
      case 0: madvise(page, size, MADV_DONTNEED); break;
      case 1:
        mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        break;
      case 2:
        if (read(zeros, page + 9, size - 99) < 0) abort();
        break;
      case 3: mprotect(page, size, PROT_READ), mprotect(page, size, PROT_READ | PROT_WRITE); break;
      default: memset(page + 5, rand_r(seed), size / 3);
    }
  }
  close(zeros);
  unsigned long sum = 0;
  for (size_t at = 0; at < kSize; at += 61) sum = sum * 31 + memory[at];
  return sum;
}

/// Each parent goes on, and may end, while its children still use what they have from it.
static void descend(unsigned char* memory, unsigned seed, int index, volatile unsigned long* sums) {
  for (int child = 3 * index + 1; child <= 3 * index + 3 && child < 40; ++child) {
    sums[index] += churn(memory, &seed);
    CHILD(descend(memory, seed + child, child, sums));
  }
  usleep(rand_r(&seed) % 20000);
  sums[index] += churn(memory, &seed);
}

static void copy_on_write(void) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  unsigned char* memory =
      mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  unsigned long* sums = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (size_t at = 0; at < kSize - (1 << 20); ++at) memory[at] = at % 251;
  descend(memory, number_in("SEED"), 0, sums);
  while (wait(NULL) > 0) {
  }
  for (int i = 0; i < 40; ++i) printf("%lx\n", sums[i]);
}

/// A library comes into a part of memory that a child has had.
static void loading_after_a_fork(void) {
  end_of(CHILD(exit(0)));
  SHOW(dlopen("libm.so.6", RTLD_NOW) != NULL);
  end_of(CHILD(SHOW(dlopen("libanl.so.1", RTLD_NOW) != NULL)));
}

/// The copies would need several times the memory that the test allows.
static void large_parent(void) {
  const size_t size = 96 << 20;
  char* memory = memset(malloc(size), 1, size);
  const struct Baton go = make_baton();
  for (int i = 0; i < 8; ++i) CHILD(await(go); exit(memchr(memory, 0, size) != NULL));
  for (int i = 0; i < 8; ++i) pass(go);
  for (int i = 0; i < 8; ++i) SHOW(end_of(-1));
}

static void groups(void) {
  const struct Baton go = make_baton();
  const pid_t leader = CHILD(for (;;) pause());
  const pid_t member = CHILD(for (;;) pause());
  SHOW(setpgid(leader, 0));
  SHOW(setpgid(member, leader));
  SHOW(getpgid(member) == leader);
  SHOW(end_of(CHILD(SHOW(setsid() == getpid()); SHOW(setsid()); SHOW(setpgid(0, leader));
                    SHOW(open("/dev/tty", O_RDWR)))));
  SHOW(kill(-leader, SIGUSR1));
  SHOW(end_of(-leader));
  SHOW(end_of(-leader));
  SHOW(kill(-leader, 0));

  // A stopped job whose shell has gone is hung up on.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  SHOW(end_of(
      CHILD(setsid(); status_of(CHILD(setpgid(0, 0); raise(SIGTSTP); await(go)), WUNTRACED))));
  SHOW(end_of(-1));
}

static void show_entry(pid_t id, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", id, name);
  const int fd = open(path, O_RDONLY);
  fd < 0 ? (void)puts(strerrorname_np(errno)) : show_read(fd);
}

static char state_of(pid_t id) {
  char path[64];
  char state = 0;
  snprintf(path, sizeof path, "/proc/%d/stat", id);
  FILE* file = fopen(path, "r");
  if (file == NULL || fscanf(file, "%*d %*s %c", &state) != 1) abort();
  fclose(file);
  return state;
}

static void proc_entries(void) {
  pid_t child;
  posix_spawnp(&child, "sleep", NULL, NULL, (char*[]){"sleep", "100", NULL},
               (char*[]){"A=b", NULL});
  while (state_of(child) != 'S') usleep(1000);
  usleep(50000);
  show_entry(child, "cmdline");
  show_entry(child, "environ");
  show_entry(child, "comm");
  int listed = 0;
  DIR* all = opendir("/proc");
  for (const struct dirent* entry; (entry = readdir(all)) != NULL;) {
    listed += atoi(entry->d_name) == child || atoi(entry->d_name) == getpid();
  }
  SHOW(listed);
  kill(child, SIGKILL);
  while (state_of(child) != 'Z') usleep(1000);
  show_entry(child, "cmdline");
  end_of(child);
  show_entry(child, "cmdline");
}

/// Prints how many children it got, and why there were no more.
static void until_refused(void) {
  int count = 0;
  for (pid_t child; (child = fork()) >= 0; ++count) {
    while (child == 0) pause();
  }
  printf("%d %s\n", count, strerrorname_np(errno));
  for (;;) pause();
}

MAIN(SCENARIO(statuses), SCENARIO(child_signals), SCENARIO(orphans), SCENARIO(pidfds),
     SCENARIO(ways_to_start), SCENARIO(inheritance), SCENARIO(copy_on_write),
     SCENARIO(loading_after_a_fork), SCENARIO(large_parent), SCENARIO(groups),
     SCENARIO(proc_entries), SCENARIO(until_refused))
