// Makes file calls in an empty working directory and prints what came of each. The argument names
// a family of them. The output is the same on every run, so the native one is the judge.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define SHOW(call) show(#call, (long)(call))

enum { kLarge = 9 << 20, kPage = 4096 };

static char buffer[kLarge];
static struct stat status;

static long show(const char* call, long result) {
  printf("%s = %ld %s\n", call, result, result == -1 ? strerrorname_np(errno) : "");
  return result;
}

static void show_file(const char* path) {
  const int fd = open(path, O_RDONLY);
  const ssize_t count = read(fd, buffer, 64);
  printf("%s:", path);
  for (ssize_t i = 0; i < count; ++i) printf(" %02x", buffer[i]);
  printf("\n");
  close(fd);
}

static void show_directory(const char* path) {
  struct dirent** entries = NULL;
  const int count = scandir(path, &entries, NULL, alphasort);
  for (int i = 0; i < count; ++i)
    printf("%s/%s %d\n", path, entries[i]->d_name, entries[i]->d_type);
}

static void show_link(const char* path) {
  const ssize_t count = readlink(path, buffer, kPage);
  buffer[count > 0 ? count : 0] = '\0';
  printf("%s -> %s\n", path, basename(buffer));
}

static void transfers(void) {
  const int fd = SHOW(open("file", O_RDWR | O_CREAT | O_EXCL, 0600));
  SHOW(write(fd, buffer, kLarge));
  SHOW(pread(fd, buffer, kLarge, 5));
  SHOW(ftruncate(fd, 0));
  SHOW(lseek(fd, 2, SEEK_SET));
  const struct iovec pieces[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
  SHOW(writev(fd, pieces, 3));
  SHOW(pwritev(fd, pieces, 3, 10));
  SHOW(lseek(fd, 0, SEEK_CUR));
  SHOW(lseek(fd, -99, SEEK_END));
  SHOW(pread(fd, buffer, 1, -1));
  SHOW(fcntl(fd, F_SETFL, O_APPEND));
  SHOW(write(fd, "z", 1));
  show_file("file");

  char* edge = mmap(NULL, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(edge + kPage, kPage);
  SHOW(lseek(fd, 0, SEEK_SET));
  SHOW(read(fd, edge + kPage, 4));
  SHOW(write(fd, edge + kPage, 4));
  SHOW(read(fd, edge + kPage - 4, 4));

  const int copy = SHOW(creat("copy", 0666));
  off_t offset = 2;
  SHOW(sendfile(copy, fd, &offset, 3));
  SHOW(offset);
  SHOW(copy_file_range(fd, NULL, copy, NULL, kLarge, 0));
  SHOW(read(copy, buffer, 1));
  SHOW(fallocate(copy, 0, 0, 20));
  SHOW(truncate("copy", 18));
  SHOW(fsync(copy));
  show_file("copy");
  SHOW(read(open("/dev/zero", O_RDONLY), buffer, kLarge));
  SHOW(write(open("/dev/full", O_WRONLY), buffer, 1));
  const int memory = SHOW(memfd_create("memory", 0));
  SHOW(write(memory, "abc", 3));
  SHOW(pread(memory, buffer, 9, 1));
}

static void descriptors(void) {
  const int fd = SHOW(open("file", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  SHOW(fcntl(fd, F_GETFL));
  SHOW(fcntl(fd, F_GETFD));
  SHOW(fcntl(fd, F_DUPFD, 50));
  SHOW(fcntl(50, F_GETFD));
  SHOW(write(50, "abc", 3));
  SHOW(lseek(fd, 0, SEEK_CUR));
  SHOW(dup3(fd, fd, 0));
  SHOW(dup2(fd, 51));
  SHOW(dup2(60, 61));
  SHOW(close_range(50, ~0U, 0));
  SHOW(close(51));
  SHOW(isatty(fd));
  SHOW(read(open("file", O_PATH), buffer, 1));

  const int other = open("file", O_RDWR);
  SHOW(flock(fd, LOCK_SH));
  SHOW(flock(other, LOCK_EX | LOCK_NB));
  struct flock range = {.l_type = F_WRLCK, .l_start = 10, .l_len = 10};
  SHOW(fcntl(fd, F_OFD_SETLKW, &range));
  SHOW(fcntl(other, F_SETLK, &range));
  range.l_start = 15;
  SHOW(fcntl(other, F_GETLK, &range));
  SHOW(range.l_start);
  close(fd);
  SHOW(flock(other, LOCK_EX));
}

static void names(void) {
  umask(027);
  SHOW(mkdir("dir", 0777));
  SHOW(mkdir("dir/", 0777));
  const int dir = open("dir", O_RDONLY | O_DIRECTORY);
  SHOW(close(openat(dir, "file", O_CREAT | O_WRONLY, 0666)));
  SHOW(symlink("dir/file", "link"));
  SHOW(symlink("made", "dangling"));
  SHOW(close(open("dangling", O_CREAT | O_WRONLY, 0666)));
  SHOW(open("link", O_RDONLY | O_NOFOLLOW));
  SHOW(open("dir", O_WRONLY));
  SHOW(open("link/", O_RDONLY));
  SHOW(open("", O_RDONLY));
  SHOW(linkat(AT_FDCWD, "link", dir, "hard", AT_SYMLINK_FOLLOW));
  SHOW(mkfifo("fifo", 0666));
  SHOW(rmdir("dir"));
  SHOW(rename("dir", "dir/inside"));
  SHOW(renameat2(AT_FDCWD, "made", AT_FDCWD, "fifo", RENAME_EXCHANGE));
  const struct timespec times[] = {{1, 0}, {2, 0}};
  SHOW(utimensat(AT_FDCWD, "link", times, 0));
  SHOW(stat("link", &status));
  printf("%o %lu %ld\n", status.st_mode, status.st_nlink, status.st_mtime);
  SHOW(access("link", X_OK));
  SHOW(chmod("link", 0700));
  SHOW(chown("link", -1, -1));
  struct statx extended;
  SHOW(statx(dir, "hard", 0, STATX_BASIC_STATS, &extended));
  SHOW(extended.stx_mode);
  show_link("link");
  show_directory(".");

  SHOW(fchdir(dir));
  SHOW(rename("../dir", "../moved"));
  puts(basename(getcwd(buffer, kPage)));
  SHOW(syscall(SYS_getcwd, buffer, 2));
  show_directory(".");
  SHOW(unlink("file") + unlink("hard") + rmdir("../moved"));
  SHOW(syscall(SYS_getcwd, buffer, kPage));
  SHOW(creat("orphan", 0666));
}

static void self(void) {
  const int fd = open("file", O_RDWR | O_CREAT, 0600);
  SHOW(write(dup2(fd, 40), "abc", 3));
  show_file("/dev/fd/40");
  show_file("/proc/self/cwd/file");
  show_file("/proc/self/cmdline");
  show_link("/proc/self/fd/40");
  show_link("/proc/self/exe");
  puts(basename(realpath("/proc/thread-self/exe", buffer)));
  show_directory("/proc/self/fd");
  SHOW(open("/proc/self/fd/9", O_RDONLY));
  SHOW(fstatat(open("/proc/self", O_RDONLY), "fd/../fd/40", &status, 0) + status.st_size);
  SHOW(readlink("/proc/self", buffer, kPage) > 0 && atoi(buffer) > 0);
  struct statfs file_system;
  SHOW(statfs("/proc/self/fd", &file_system) + file_system.f_type);
  SHOW(read(open("/dev/stdin", O_RDONLY), buffer, kPage));
}

static void pipes(void) {
  int ends[2];
  signal(SIGPIPE, SIG_IGN);
  SHOW(pipe2(ends, O_NONBLOCK));
  SHOW(read(ends[0], buffer, 1));
  SHOW(write(ends[1], buffer, kLarge));
  SHOW(write(ends[1], buffer, 1));
  int count = 0;
  SHOW(ioctl(ends[0], FIONREAD, &count) + count);
  SHOW(lseek(ends[0], 0, SEEK_SET));
  SHOW(fstat(ends[0], &status) + status.st_mode);
  struct pollfd polled[] = {{ends[0], POLLIN, 0}, {ends[1], POLLOUT, 0}, {99, 0, 0}, {-1, 0, 0}};
  SHOW(poll(polled, 4, -1));
  for (int i = 0; i < 4; ++i) SHOW(polled[i].revents);
  SHOW(read(ends[0], buffer, kLarge));

  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(ends[0], &readable);
  struct timeval timeout = {0, 20000};
  SHOW(select(ends[0] + 1, &readable, NULL, NULL, &timeout));
  SHOW(FD_ISSET(ends[0], &readable) + timeout.tv_usec);
  SHOW(close(ends[0]));
  SHOW(write(ends[1], buffer, 1));
}

static void events(void) {
  const int list = epoll_create1(0);
  const int counter = eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK);
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  struct epoll_event event = {EPOLLIN | EPOLLET, {.u64 = 7}};
  uint64_t value = 1;
  SHOW(epoll_ctl(list, EPOLL_CTL_ADD, counter, &event));
  SHOW(epoll_ctl(list, EPOLL_CTL_ADD, counter, &event));
  SHOW(epoll_ctl(list, EPOLL_CTL_ADD, list, &event));
  SHOW(epoll_ctl(list, EPOLL_CTL_ADD, creat("file", 0600), &event));
  SHOW(epoll_wait(list, &event, 1, -1) + event.data.u64);
  SHOW(epoll_wait(list, &event, 1, 10));
  SHOW(write(counter, &value, sizeof value));
  SHOW(epoll_wait(list, &event, 1, 0));
  for (int i = 0; i < 4; ++i) SHOW(read(counter, &value, sizeof value));

  const struct itimerspec soon = {.it_value = {0, 20000000}};
  event = (struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u64 = 8}};
  SHOW(epoll_ctl(list, EPOLL_CTL_ADD, timer, &event));
  SHOW(timerfd_settime(timer, 0, &soon, NULL));
  SHOW(epoll_wait(list, &event, 1, -1) + event.data.u64);
  SHOW(epoll_wait(list, &event, 1, 0));
  SHOW(read(timer, &value, sizeof value));
  SHOW(value);

  event = (struct epoll_event){EPOLLIN, {.u64 = 9}};
  SHOW(epoll_ctl(list, EPOLL_CTL_ADD, STDIN_FILENO, &event));
  SHOW(epoll_wait(list, &event, 1, -1) + event.data.u64);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } families[] = {{"transfers", transfers}, {"descriptors", descriptors},
                  {"names", names},         {"self", self},
                  {"pipes", pipes},         {"events", events}};
  close_range(STDERR_FILENO + 1, ~0U, 0);
  for (size_t i = 0; argc == 2 && i < sizeof families / sizeof *families; ++i) {
    if (strcmp(argv[1], families[i].name) != 0) continue;
    families[i].run();
    return 0;
  }
  return 2;
}
