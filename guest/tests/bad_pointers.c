// Gives each call that takes a pointer one that is unmapped, inaccessible or the kernel's.

#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "scenarios.h"

#define TRY(name, ...) show(#name " " #__VA_ARGS__, syscall(SYS_##name, __VA_ARGS__))

static char good[4096];

static void on_paths(long bad) {
  TRY(open, bad, 0);
  TRY(stat, bad, good);
  TRY(stat, "/", bad);
  TRY(statx, AT_FDCWD, "/", 0, 0, bad);
  TRY(statfs, "/", bad);
  TRY(access, bad, 0);
  TRY(readlink, "/proc/self/exe", bad, 9L);
  TRY(getcwd, bad, sizeof good);
  TRY(chdir, bad);
  TRY(mkdir, bad, 0);
  TRY(rename, "file", bad);
  TRY(symlink, bad, "link");
  TRY(unlink, bad);
  TRY(utimensat, AT_FDCWD, "file", bad, 0);
  TRY(getxattr, "file", bad, good, 9L);
  TRY(memfd_create, bad, 0);
  TRY(execve, bad, good, good);
  TRY(execve, "/bin/true", bad, good);
  TRY(execve, "/bin/true", (long[2]){bad}, good);
}

static void on_descriptors(long bad) {
  const int file = open("file", O_RDWR | O_CREAT, 0600);
  int ends[2];
  SHOW(pwrite(file, "text", 4, 0));
  TRY(read, file, bad, 4L);
  TRY(write, file, bad, 4L);
  TRY(readv, file, bad, 1L);
  TRY(writev, file, ((long[]){bad, 4}), 1L);
  TRY(fstat, file, bad);
  TRY(fcntl, file, F_SETLK, bad);
  TRY(ioctl, file, FIONREAD, bad);
  TRY(sendfile, file, file, bad, 1L);
  TRY(getdents64, open("/", O_RDONLY), bad, sizeof good);
  TRY(pipe, bad);
  TRY(poll, bad, 1L, 0);
  TRY(select, 1, bad, NULL, NULL, good);
  TRY(ppoll, NULL, 0L, bad, NULL, 8L);
  TRY(epoll_ctl, epoll_create1(0), EPOLL_CTL_ADD, STDOUT_FILENO, bad);
  TRY(timerfd_gettime, timerfd_create(CLOCK_MONOTONIC, 0), bad);
  TRY(socketpair, AF_UNIX, SOCK_STREAM, 0, bad);
  SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  SHOW(write(ends[0], "text", 4));
  TRY(recvmsg, ends[1], bad, 0);
  TRY(read, ends[1], bad, 4L);
  SHOW(read(ends[1], good + 2048, 9));  // Nothing was consumed.
}

static void on_the_process(long bad) {
  TRY(uname, bad);
  TRY(sysinfo, bad);
  TRY(getrandom, bad, 8L, 0);
  TRY(getrusage, 0, bad);
  TRY(times, bad);
  TRY(prlimit64, 0, 0, bad, NULL);
  TRY(getresuid, bad, bad, bad);
  TRY(prctl, PR_SET_NAME, bad);
  TRY(sched_getaffinity, 0, 128, bad);
  TRY(sched_setaffinity, 0, 128, bad);
  TRY(sched_setparam, 0, bad);
  TRY(clock_gettime, 0, bad);
  TRY(gettimeofday, bad, NULL);
  TRY(nanosleep, bad, NULL);
  TRY(setitimer, 0, bad, NULL);
  TRY(timer_create, 0, bad, good);
  TRY(rt_sigaction, SIGUSR1, bad, NULL, 8L);
  TRY(rt_sigprocmask, 0, NULL, bad, 8L);
  TRY(rt_sigtimedwait, bad, NULL, good, 8L);
  TRY(rt_sigsuspend, bad, 8L);
  TRY(sigaltstack, bad, NULL);
  TRY(futex, bad, 0, 0, NULL);
}

static void every_call(void) {
  const long inaccessible = (long)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const long pointers[] = {8, inaccessible, -8, 1L << 47};
  for (size_t i = 0; i < sizeof pointers / sizeof *pointers; ++i) {
    on_descriptors(pointers[i]);
    on_paths(pointers[i]);
    on_the_process(pointers[i]);
  }
}

MAIN(SCENARIO(every_call))
