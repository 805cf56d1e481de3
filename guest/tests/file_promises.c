// What flags, locks and limits promise about files and streams.

#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

#include "scenarios.h"

static char page[2 * 4096] __attribute__((aligned(4096)));

static int lock(int fd) { return fcntl(fd, F_SETLK, &(struct flock){.l_type = F_RDLCK}); }

/// The process's own record locks are in the way of a description's, as they are of a stranger's.
static int is_locked(int fd) {
  struct flock wish = {.l_type = F_WRLCK};
  return fcntl(fd, F_OFD_GETLK, &wish) < 0 ? -1 : wish.l_type != F_UNLCK;
}

static void locks(void) {
  const int fd = open("locked", O_RDWR | O_CREAT, 0600);
  SHOW(lock(fd));
  for (int i = 0; i < 3; ++i) SHOW(truncate("locked", 100 + i));
  SHOW(is_locked(fd));
  close(open("locked", O_PATH));
  SHOW(is_locked(fd));
  close(dup(fd));
  SHOW(is_locked(fd));

  const int other = open("locked", O_RDONLY);
  void* view = mmap(NULL, 100, PROT_READ, MAP_SHARED, other, 0);
  lock(fd);
  close(other);
  SHOW(is_locked(fd));
  lock(fd);
  munmap(view, 100);
  SHOW(is_locked(fd));

  SHOW(lock(dup2(open("/proc/self/exe", O_RDONLY), 9)));
  execl("/proc/self/exe", "file_promises", "locks_after_exec", NULL);
}

static void locks_after_exec(void) { SHOW(is_locked(9)); }

static void locks_over_a_pause(void) {
  SHOW(lock(9));
  getchar();
  SHOW(is_locked(9));
}

static void direct(void) {
  const int fd = open("direct", O_RDWR | O_CREAT | O_TRUNC | O_DIRECT, 0600);
  SHOW(fd);
  memset(page, 'd', sizeof page);
  SHOW(write(fd, page, 4096));
  SHOW(write(fd, page, 4096));
  SHOW(write(fd, page, 100));
  SHOW(pwrite(fd, page, 4096, 1));
  SHOW(pread(fd, page + 1, 4096, 0));
  SHOW(pread(fd, page, sizeof page, 0));
  SHOW(fcntl(fd, F_SETFL, 0));
  SHOW(write(fd, page, 100));
  SHOW(fcntl(fd, F_SETFL, O_DIRECT));
  SHOW(pwrite(fd, page, 100, 0));
  SHOW(open("/dev/null", O_RDONLY | O_DIRECT));
}

static void durable(void) {
  const int fd = open("durable", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  SHOW(pwritev2(fd, &(struct iovec){"abc", 3}, 1, -1, RWF_DSYNC));
  SHOW(pwritev2(fd, &(struct iovec){"de", 2}, 1, 1, RWF_SYNC));
  SHOW(lseek(fd, 0, SEEK_END));
}

static void note_signal(int number) { printf("signal %d\n", number); }

static void size_limit(void) {
  const int fd = open("limited", O_RDWR | O_CREAT | O_TRUNC, 0600);
  signal(SIGXFSZ, note_signal);
  SHOW(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, 10}));
  SHOW(write(fd, page, 6));
  SHOW(write(fd, page, 6));
  SHOW(write(fd, page, 6));
  SHOW(pwrite(fd, page, 6, 2));
  SHOW(ftruncate(fd, 11));
  SHOW(truncate("limited", 11));
  SHOW(ftruncate(fd, 3));
  SHOW(read(open("/proc/self/limits", O_RDONLY), page, sizeof page) > 0);
  printf("%.80s\n", strstr(page, "Max file size") ?: "none");
}

static volatile int writer_came;

static void* write_late(void* unused) {
  usleep(30000);
  writer_came = 1;
  close(open("fifo", O_WRONLY));
  return unused;
}

static void do_nothing(int number) { (void)number; }

static void fifo(void) {
  unlink("fifo");
  mkfifo("fifo", 0600);
  const int early = open("fifo", O_RDONLY | O_NONBLOCK);
  SHOW(read(early, page, 1));
  close(early);

  // A reader that was interrupted is none any more.
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{5, 0}, {0, 20000}}, NULL);
  SHOW(open("fifo", O_RDONLY));
  alarm(0);
  SHOW(open("fifo", O_WRONLY | O_NONBLOCK));

  pthread_t writer;
  pthread_create(&writer, NULL, write_late, NULL);
  const int fd = open("fifo", O_RDONLY);
  SHOW(writer_came);
  SHOW(read(fd, page, 1));
  pthread_join(writer, NULL);
}

static void terminal_timer(void) {
  struct termios modes;
  tcgetattr(STDIN_FILENO, &modes);
  modes.c_lflag &= ~(ICANON | ECHO);
  modes.c_cc[VMIN] = 0;
  modes.c_cc[VTIME] = 1;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  SHOW(read(STDIN_FILENO, page, 9));
  modes.c_cc[VMIN] = 2;
  modes.c_cc[VTIME] = 255;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  puts("type");
  SHOW(read(STDIN_FILENO, page, 9));
}

static void splices(void) {
  const int fd = open("spliced", O_RDWR | O_CREAT | O_TRUNC, 0600);
  int ends[2];
  off_t offset = 2;
  SHOW(pipe(ends));
  SHOW(splice(STDIN_FILENO, NULL, fd, NULL, 6, 0));
  SHOW(splice(fd, &offset, ends[1], NULL, 100, 0));
  SHOW(offset);
  SHOW(splice(ends[0], NULL, STDOUT_FILENO, NULL, 100, 0));
  SHOW(splice(ends[0], NULL, STDOUT_FILENO, NULL, 100, SPLICE_F_NONBLOCK));
  SHOW(splice(STDIN_FILENO, NULL, STDOUT_FILENO, NULL, 100, 0));
}

static void reset(void) {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  SHOW(write(ends[0], "unread", 6));
  close(ends[1]);
  SHOW(read(ends[0], page, 1));
  SHOW(read(ends[0], page, 1));
}

/// Descriptor 9 is a socket for datagrams on the loopback.
static void inherited_socket(void) {
  struct sockaddr_in name = {0};
  int type = 0;
  SHOW(getsockname(9, (void*)&name, &(socklen_t){sizeof name}));
  SHOW(name.sin_family);
  SHOW(getsockopt(9, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}));
  SHOW(type);
  SHOW(shutdown(9, SHUT_WR));
  SHOW(send(9, "x", 1, MSG_NOSIGNAL));
}

MAIN(SCENARIO(locks), SCENARIO(locks_after_exec), SCENARIO(locks_over_a_pause), SCENARIO(direct),
     SCENARIO(durable), SCENARIO(size_limit), SCENARIO(fifo), SCENARIO(terminal_timer),
     SCENARIO(splices), SCENARIO(reset), SCENARIO(inherited_socket))
