// Socket pairs, signalfds, scheduling and locks that inherit priority.

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "scenarios.h"

static int ends[2];
static char buffer[1 << 20];
static pthread_t thread;

static int events_of(int fd) {
  struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP, 0};
  poll(&entry, 1, 0);
  return entry.revents;
}

static void* send_much(void* unused) {
  static char much[sizeof buffer];
  if (write(ends[0], much, sizeof much) != sizeof much) abort();
  close(ends[0]);
  return unused;
}

static void socket_pair(void) {
  int value = 0;
  socklen_t size = sizeof value;
  struct stat status;
  struct sockaddr name;
  struct iovec halves[] = {{buffer, 2}, {buffer + 8, 8}};
  struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
  SHOW(socketpair(AF_INET, SOCK_STREAM, 0, ends));
  SHOW(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
  SHOW(fstat(ends[0], &status) == 0 && S_ISSOCK(status.st_mode));
  SHOW(getsockopt(ends[0], SOL_SOCKET, SO_TYPE, &value, &size) + value);
  SHOW(getsockname(ends[0], &name, &size) == 0 && name.sa_family == AF_UNIX ? size : 0);
  SHOW(lseek(ends[0], 0, SEEK_SET));
  SHOW(recv(ends[1], buffer, 1, MSG_DONTWAIT));
  SHOW(send(ends[0], "hello", 5, 0));
  SHOW(events_of(ends[1]));
  SHOW(recv(ends[1], buffer, 3, MSG_PEEK));
  SHOW(ioctl(ends[1], FIONREAD, &value) + value);
  SHOW(recvmsg(ends[1], &message, 0));
  SHOW(sendmsg(ends[1], &message, 0));
  SHOW(shutdown(ends[1], SHUT_WR));
  SHOW(events_of(ends[0]));
  SHOW(send(ends[1], "x", 1, MSG_NOSIGNAL));
  SHOW(read(ends[0], buffer + 16, 99));
  SHOW(buffer[16 + 2]);
  SHOW(read(ends[0], buffer, 99));
  pthread_create(&thread, NULL, send_much, NULL);
  SHOW(recv(ends[1], buffer, sizeof buffer, MSG_WAITALL));
  SHOW(read(ends[1], buffer, 1));
  pthread_join(thread, NULL);
  SHOW(events_of(ends[1]));
  SHOW(send(STDOUT_FILENO, "x", 1, 0));
}

static void signal_descriptor(void) {
  sigset_t set;
  struct signalfd_siginfo records[3];
  struct epoll_event event = {.events = EPOLLIN | EPOLLET};
  const struct itimerval soon = {.it_value = {0, 10000}};
  sigemptyset(&set);
  sigaddset(&set, SIGALRM);
  sigaddset(&set, SIGRTMIN);
  sigprocmask(SIG_BLOCK, &set, NULL);
  const int fd = signalfd(-1, &set, 0);
  const int list = epoll_create1(0);
  SHOW(signalfd(list, &set, 0));
  SHOW(events_of(fd));
  for (int i = 1; i <= 2; ++i) sigqueue(getpid(), SIGRTMIN, (union sigval){i});
  SHOW(events_of(fd));
  SHOW(read(fd, records, 8));
  SHOW(read(fd, records, sizeof records));
  SHOW(records[1].ssi_int + 10 * (records[1].ssi_pid == (unsigned)getpid()));
  setitimer(ITIMER_REAL, &soon, NULL);
  SHOW(read(fd, records, sizeof records) + records[0].ssi_signo);
  epoll_ctl(list, EPOLL_CTL_ADD, fd, &event);
  for (int round = 0; round < 2; ++round) {
    setitimer(ITIMER_REAL, &soon, NULL);
    SHOW(epoll_wait(list, &event, 1, -1));
    SHOW(sigwaitinfo(&set, NULL));
  }
}

static void scheduling(void) {
  struct sched_param parameters = {0};
  struct timespec slice;
  cpu_set_t none;
  CPU_ZERO(&none);
  SHOW(sched_get_priority_max(77));
  SHOW(sched_get_priority_max(SCHED_RR));
  SHOW(sched_setscheduler(0, 77, &parameters));
  SHOW(sched_setscheduler(0, SCHED_FIFO, &parameters));
  SHOW(sched_setscheduler(0, SCHED_BATCH, &parameters));
  SHOW(sched_getscheduler(0));
  SHOW(sched_getscheduler(-1));
  parameters.sched_priority = 5;
  SHOW(sched_setparam(0, &parameters));
  SHOW(sched_rr_get_interval(0, &slice));
  SHOW(sched_setaffinity(0, sizeof none, &none));
}

static void splicing(void) {
  const int null = open("/dev/null", O_RDWR);
  off_t offset = 0;
  SHOW(splice(99, NULL, null, NULL, 1, 0));
  SHOW(splice(null, NULL, null, NULL, 1, 0));
  SHOW(pipe(ends));
  SHOW(splice(ends[0], &offset, null, NULL, 1, 0));
}

static pthread_mutex_t mutex;
static long counter;

static void* count(void* unused) {
  for (int i = 0; i < 100; ++i) {
    if (pthread_mutex_lock(&mutex) != 0) abort();
    const long before = counter;
    sched_yield();
    counter = before + 1;
    pthread_mutex_unlock(&mutex);
  }
  return unused;
}

static void* give_up(void* unused) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  SHOW(pthread_mutex_trylock(&mutex));
  SHOW(pthread_mutex_timedlock(&mutex, &now));
  return unused;
}

static void* die_holding(void* locked) {
  pthread_mutex_lock(&mutex);
  pthread_barrier_wait(locked);
  usleep(20000);
  return NULL;
}

static void inheriting_mutex(void) {
  pthread_mutexattr_t attributes;
  pthread_barrier_t locked;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  SHOW(pthread_mutex_init(&mutex, &attributes));
  pthread_create(&thread, NULL, count, NULL);
  count(NULL);
  pthread_join(thread, NULL);
  SHOW(counter);

  pthread_barrier_init(&locked, NULL, 2);
  for (int awaited = 0; awaited < 2; ++awaited) {
    pthread_create(&thread, NULL, die_holding, &locked);
    pthread_barrier_wait(&locked);
    if (!awaited) pthread_join(thread, NULL);
    SHOW(pthread_mutex_lock(&mutex));
    if (awaited) pthread_join(thread, NULL);
    SHOW(pthread_mutex_consistent(&mutex));
    pthread_create(&thread, NULL, give_up, NULL);
    pthread_join(thread, NULL);
    SHOW(pthread_mutex_unlock(&mutex));
  }
}

MAIN(SCENARIO(socket_pair), SCENARIO(signal_descriptor), SCENARIO(scheduling), SCENARIO(splicing),
     SCENARIO(inheriting_mutex))
