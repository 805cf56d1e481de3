// crowd KIND COUNT: has that many processes, threads or idle connections at once, and ends them.
// The kind `spawns` instead runs this program that many times, one after the other.

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int gate[2];

static int checked(int result) {
  if (result < 0) perror("crowd"), exit(1);
  return result;
}

static void* wait_at_gate(void* unused) {
  char byte = 0;
  checked((int)read(gate[0], &byte, 1));
  return unused;
}

static void reap(void) {
  int status = 0;
  checked(wait(&status));
  if (status != 0) exit(1);
}

static void spawns(int count, char* self) {
  for (int i = 0; i < count; ++i) {
    if (checked(fork()) == 0) checked(execl(self, self, "spawns", "0", NULL));
    reap();
  }
}

static void processes(int count) {
  for (int i = 0; i < count; ++i) {
    if (checked(fork()) == 0) close(gate[1]), wait_at_gate(NULL), _exit(0);
  }
  close(gate[1]);
  for (int i = 0; i < count; ++i) reap();
}

static void threads(int count) {
  pthread_t* all = calloc((size_t)count, sizeof *all);
  for (int i = 0; i < count; ++i) checked(-pthread_create(&all[i], NULL, wait_at_gate, NULL));
  close(gate[1]);
  for (int i = 0; i < count; ++i) pthread_join(all[i], NULL);
  free(all);
}

// A child is the client. Each connection carries one byte, while all earlier ones are idle.
static void connections(int count) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);

  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int listener = checked(socket(AF_INET, SOCK_STREAM, 0));
  checked(bind(listener, (struct sockaddr*)&address, size));
  checked(getsockname(listener, (struct sockaddr*)&address, &size));
  checked(listen(listener, 64));
  char byte = 0;
  if (checked(fork()) == 0) {
    for (int i = 0; i < count; ++i) {
      const int client = checked(socket(AF_INET, SOCK_STREAM, 0));
      checked(connect(client, (struct sockaddr*)&address, size));
      checked((int)write(client, &byte, 1));
      checked((int)read(client, &byte, 1));
    }
    _exit(0);
  }
  const int poller = checked(epoll_create1(0));
  for (int i = 0; i < count; ++i) {
    struct epoll_event event = {EPOLLIN, {.fd = checked(accept(listener, NULL, NULL))}};
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, event.data.fd, &event));
    checked(epoll_wait(poller, &event, 1, -1));
    checked((int)read(event.data.fd, &byte, 1));
    checked((int)write(event.data.fd, &byte, 1));
  }
  reap();
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int count = atoi(argv[2]);
  if (count <= 0) return 0;
  checked(pipe(gate));
  if (strcmp(argv[1], "spawns") == 0) spawns(count, argv[0]);
  if (strcmp(argv[1], "processes") == 0) processes(count);
  if (strcmp(argv[1], "threads") == 0) threads(count);
  if (strcmp(argv[1], "connections") == 0) connections(count);
  return 0;
}
