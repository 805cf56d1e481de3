// Opens every sort of descriptor, says "ready", waits for a line, and prints what each gives then.
// Descriptors 3 and 4 must be separate opens of one file, and 5 a duplicate of 3.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static void put(int fd, const char* text) {
  if (write(fd, text, strlen(text)) < 0) printf("cannot write %s\n", text);
}

static void show(const char* name, int fd, size_t size) {
  char text[32] = "";
  const long count = read(fd, text, size);
  printf("%s: %ld %s\n", name, count, text);
}

static void show_status(const char* name, int fd) {
  struct stat status = {0};
  const int result = fstat(fd, &status);
  printf("%s: %d, mode %o, time %ld\n", name, result, status.st_mode, (long)status.st_mtime);
}

static int fifo(const char* name, int flags) {
  mkfifo(name, 0600);
  return open(name, flags | O_NONBLOCK);
}

int main(void) {
  const struct timespec times[2] = {{5, 0}, {7, 0}};
  const int both = fifo("both", O_RDWR);
  put(both, "in both");

  // Its writing end has the lower number, and cannot be opened first.
  const int helper = fifo("apart", O_RDONLY);
  const int apart_in = fifo("apart", O_WRONLY);
  const int apart_out = fifo("apart", O_RDONLY);
  close(helper);
  put(apart_in, "in apart");

  const int finished = fifo("finished", O_RDONLY);
  const int writer = fifo("finished", O_WRONLY);
  put(writer, "all of it");
  close(writer);

  const int removed_fifo = fifo("removed", O_RDWR);
  unlink("removed");
  put(removed_fifo, "in removed");

  const int nameless = open("nameless", O_RDWR | O_CREAT, 0640);
  unlink("nameless");
  put(nameless, "no name");
  lseek(nameless, 3, SEEK_SET);
  const int has_attribute = fsetxattr(nameless, "user.mark", "x", 1, 0) == 0;
  futimens(nameless, times);

  const int memory = memfd_create("memory", 0);
  put(memory, "in memory");
  lseek(memory, 0, SEEK_SET);

  mkdir("gone", 0750);
  const int gone = open("gone", O_DIRECTORY);
  rmdir("gone");
  futimens(gone, times);

  mkdir("listed", 0700);
  for (char name[] = "listed/a"; name[7] <= 'j'; ++name[7]) close(creat(name, 0600));
  const int listed = open("listed", O_DIRECTORY);
  char entries[4096];
  long listed_bytes = getdents64(listed, entries, 100);

  int ends[2];
  int sockets[2];
  if (pipe(ends) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0) return 2;
  put(ends[1], "in a pipe");
  put(sockets[1], "in a socket");
  const int event = eventfd('e', 0);
  const int watcher = epoll_create1(0);
  epoll_ctl(watcher, EPOLL_CTL_ADD, both, &(struct epoll_event){.events = EPOLLIN});

  put(2, "ready\n");
  if (read(0, entries, 1) != 1) return 3;

  printf("epoll: %d\n", epoll_wait(watcher, &(struct epoll_event){0}, 1, 0));
  show("both", both, 31);
  show("apart", apart_out, 31);
  show("finished", finished, 31);
  struct pollfd end = {.fd = finished, .events = POLLIN};
  poll(&end, 1, 0);
  printf("finished: %x\n", end.revents);
  show("removed FIFO", removed_fifo, 31);
  show_status("nameless", nameless);
  show("nameless", nameless, 31);
  printf("attribute: %d\n", !has_attribute || fgetxattr(nameless, "user.mark", entries, 9) == 1);
  show("memory", memory, 31);
  show_status("gone", gone);
  printf("gone: %d\n", openat(gone, "new", O_CREAT | O_WRONLY, 0600));
  listed_bytes += getdents64(listed, entries, sizeof entries);
  printf("listed: %ld\n", listed_bytes);
  show("pipe", ends[0], 31);
  show("socket", sockets[0], 31);
  show("event", event, 8);
  for (int fd = 3; fd <= 5; ++fd) show("inherited", fd, 2);
  return 0;
}
