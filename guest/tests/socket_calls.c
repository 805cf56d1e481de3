// build: dynamic -D_GNU_SOURCE
// Sockets whose two ends are both the program's.

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/un.h>

#include "children.h"

struct Address {
  struct sockaddr_storage bytes;
  socklen_t size;
};

#define AT(address) (struct sockaddr*)&(address).bytes, (address).size

static struct Address name_of(int fd) {
  struct Address name = {.size = sizeof name.bytes};
  getsockname(fd, (struct sockaddr*)&name.bytes, &name.size);
  return name;
}

static int bound(const char* host, int type) {
  struct addrinfo* found;
  if (getaddrinfo(host, "0", &(struct addrinfo){.ai_socktype = type}, &found) != 0) abort();
  const int fd = socket(found->ai_family, type, 0);
  return bind(fd, found->ai_addr, found->ai_addrlen) < 0 ? -1 : fd;
}

static int events_of(int fd) {
  usleep(10000);
  struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP, 0};
  poll(&entry, 1, 0);
  return entry.revents;
}

static int option(int fd, int level, int name) {
  int value = -2;
  return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) < 0 ? -1 : value;
}

static void stream_over(const char* host) {
  const int listener = bound(host, SOCK_STREAM);
  SHOW(listener >= 0);
  if (listener < 0) return;
  struct Address name = name_of(listener);
  int client = socket(name.bytes.ss_family, SOCK_STREAM, 0);
  SHOW(connect(client, AT(name)));
  SHOW(send(client, "", 1, MSG_NOSIGNAL));
  SHOW(listen(listener, 5));
  SHOW(bind(socket(name.bytes.ss_family, SOCK_STREAM, 0), AT(name)));
  client = socket(name.bytes.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
  SHOW(connect(client, AT(name)));
  SHOW(events_of(client));
  SHOW(events_of(listener));
  struct Address peer = {.size = sizeof peer.bytes};
  const int server = accept(listener, (struct sockaddr*)&peer.bytes, &peer.size);
  const struct Address own = name_of(client);
  SHOW(memcmp(&peer.bytes, &own.bytes, own.size));
  show_read(client);
  SHOW(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){7}, sizeof(int)));
  SHOW(option(client, IPPROTO_TCP, TCP_NODELAY));
  SHOW(write(client, "hello", 5));
  char bytes[8];
  SHOW(recv(server, bytes, 2, MSG_PEEK));
  SHOW(shutdown(client, SHUT_WR));
  SHOW(events_of(server));
  show_read(server);
  show_read(server);
  SHOW(write(server, "unread", 6));
  usleep(10000);
  close(client);
  SHOW(events_of(server));
  SHOW(send(server, "", 1, MSG_NOSIGNAL) < 0);
}

static void streams(void) {
  stream_over("127.0.0.1");
  stream_over("::1");
}

static void bulk(void) {
  const int listener = bound("127.0.0.1", SOCK_STREAM);
  listen(listener, 1);
  struct Address name = name_of(listener);
  static unsigned char bytes[9 << 20];
  for (size_t at = 0; at < sizeof bytes; ++at) bytes[at] = at % 253;
  const int file = open("sent", O_RDWR | O_CREAT | O_TRUNC, 0600);
  SHOW(pwrite(file, bytes, sizeof bytes, 0));
  CHILD(const int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, AT(name)) < 0 || write(fd, bytes, sizeof bytes) < 0) abort();
        while (sendfile(fd, file, NULL, sizeof bytes) > 0){});
  const int server = accept(listener, NULL, NULL);
  static unsigned char received[sizeof bytes];
  for (int i = 0; i < 3; ++i) {
    memset(received, 0, sizeof received);
    SHOW(recv(server, received, sizeof received, MSG_WAITALL));
    SHOW(memcmp(bytes, received, sizeof bytes) == 0);
  }
  SHOW(end_of(-1));
}

static void packets(void) {
  const int receiver = bound("0.0.0.0", SOCK_DGRAM);
  struct Address name = name_of(receiver);
  ((struct sockaddr_in*)&name.bytes)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const int sender = socket(AF_INET, SOCK_DGRAM, 0);
  static char bytes[70000];
  SHOW(write(sender, "a", 1));
  SHOW(sendto(sender, bytes, sizeof bytes, 0, AT(name)));
  SHOW(sendto(sender, "first", 5, 0, AT(name)));
  SHOW(connect(sender, AT(name)));
  SHOW(write(sender, "", 0));
  SHOW(write(sender, "third", 5));
  struct Address from = {.size = sizeof from.bytes};
  SHOW(recvfrom(receiver, bytes, 2, MSG_TRUNC, (struct sockaddr*)&from.bytes, &from.size));
  show_read(receiver);
  show_read(receiver);
  SHOW(sendto(receiver, "back", 4, 0, AT(from)));
  show_read(sender);
  setsockopt(sender, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 20000}, sizeof(struct timeval));
  show_read(sender);
  close(receiver);
  SHOW(write(sender, "nobody", 6));
  SHOW(events_of(sender));
  show_read(sender);
}

static void local_of_type(int type) {
  const struct sockaddr_un name = {AF_UNIX, "socket"};
  unlink("socket");
  const int client = socket(AF_UNIX, type, 0);
  SHOW(connect(client, &name, sizeof name));
  int server = socket(AF_UNIX, type, 0);
  SHOW(bind(server, &name, sizeof name));
  SHOW(name_of(server).size);
  SHOW(bind(client, &name, sizeof name));
  SHOW(listen(server, 1));
  SHOW(connect(socket(AF_UNIX, type == SOCK_STREAM ? SOCK_DGRAM : SOCK_STREAM, 0), &name,
               sizeof name));
  SHOW(connect(client, &(struct sockaddr_un){AF_UNIX, "././socket"}, sizeof name));
  if (type != SOCK_DGRAM) server = accept(server, NULL, NULL);
  struct ucred peer;
  getsockopt(server, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
  SHOW(peer.pid == getpid());
  SHOW(write(client, "ab", 2) + write(client, "cd", 2));
  int waiting;
  ioctl(server, FIONREAD, &waiting);
  SHOW(waiting);
  show_read(server);
  close(server);
  SHOW(events_of(client));
  SHOW(send(client, "", 1, MSG_NOSIGNAL));
}

static void local(void) {
  local_of_type(SOCK_STREAM);
  local_of_type(SOCK_SEQPACKET);
  local_of_type(SOCK_DGRAM);
}

static ssize_t send_descriptor(int over, int fd) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  struct msghdr message = {NULL, 0, &(struct iovec){"x", 1}, 1, control, sizeof control, 0};
  *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
  return sendmsg(over, &message, 0);
}

static int receive_descriptor(int over, size_t room, pid_t sender) {
  _Alignas(struct cmsghdr) char control[128];
  char bytes[8];
  struct msghdr message = {NULL, 0, &(struct iovec){bytes, sizeof bytes}, 1, control, room, 0};
  SHOW(recvmsg(over, &message, 0));
  SHOW(message.msg_flags);
  int fd = -1;
  for (struct cmsghdr* item = CMSG_FIRSTHDR(&message); item != NULL;
       item = CMSG_NXTHDR(&message, item)) {
    int first;
    memcpy(&first, CMSG_DATA(item), sizeof first);
    if (item->cmsg_type == SCM_RIGHTS) fd = first;
    if (item->cmsg_type == SCM_CREDENTIALS) SHOW(first == sender);
  }
  return fd;
}

static void passing(void) {
  int pair[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  setsockopt(pair[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
  const pid_t child = CHILD(
      const struct Baton baton = make_baton(); pass(baton); send_descriptor(pair[0], baton.ends[0]);
      send_descriptor(pair[0], baton.ends[1]); SHOW(send_descriptor(pair[0], 99)));
  end_of(child);
  const int reader = receive_descriptor(pair[1], 128, child);
  show_read(reader);
  SHOW(events_of(reader));
  SHOW(receive_descriptor(pair[1], 0, child));
  SHOW(events_of(reader));
}

static void show_ready(int list) {
  struct epoll_event events[4];
  const int count = epoll_wait(list, events, 4, 20);
  printf("%d %x\n", count, count > 0 ? events[0].events : 0);
}

static void edges(void) {
  int pair[2];
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
  const int list = epoll_create1(0);
  const int outer = epoll_create1(0);
  epoll_ctl(outer, EPOLL_CTL_ADD, list, &(struct epoll_event){.events = EPOLLIN});
  epoll_ctl(list, EPOLL_CTL_ADD, pair[0],
            &(struct epoll_event){.events = EPOLLIN | EPOLLOUT | EPOLLET});
  show_ready(list);
  show_ready(outer);
  SHOW(write(pair[1], "a", 1));
  show_ready(outer);
  show_ready(list);
  show_ready(list);
  static char bytes[1 << 16];
  while (write(pair[0], bytes, sizeof bytes) > 0) {
  }
  show_read(pair[0]);
  show_ready(list);
  while (read(pair[1], bytes, sizeof bytes) > 0) {
  }
  show_ready(list);
  close(pair[1]);
  show_ready(list);
  close(pair[0]);
  show_ready(list);
}

static void interfaces(void) {
  struct ifaddrs* list;
  SHOW(getifaddrs(&list));
  for (; list != NULL; list = list->ifa_next)
    printf("%s %d\n", list->ifa_name, list->ifa_addr != NULL ? list->ifa_addr->sa_family : 0);
  struct addrinfo* found;
  SHOW(getaddrinfo("localhost", "80", NULL, &found));
  for (; found != NULL; found = found->ai_next)
    printf("%d %d\n", found->ai_family, found->ai_socktype);
}

static volatile sig_atomic_t input_signal_count;
static void count_input_signal(int number) { input_signal_count += number == SIGIO; }

static void input_signals(void) {
  int ends[2];
  char byte = 0;
  signal(SIGIO, count_input_signal);
  SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  SHOW(ioctl(ends[0], FIOASYNC, &(int){1}));
  SHOW(fcntl(ends[0], F_GETFL) & O_ASYNC);
  SHOW(fcntl(ends[0], F_SETOWN, getpid()));
  SHOW(fcntl(ends[0], F_GETOWN) == getpid());
  SHOW(write(ends[0], "a", 1) + read(ends[1], &byte, 1));
  SHOW(input_signal_count);
  SHOW(write(ends[1], "b", 1) + write(ends[1], "c", 1));
  SHOW(read(ends[0], &byte, 1));
  SHOW(input_signal_count);
  close(ends[1]);
  SHOW(input_signal_count);
}

MAIN(SCENARIO(streams), SCENARIO(bulk), SCENARIO(packets), SCENARIO(local), SCENARIO(passing),
     SCENARIO(edges), SCENARIO(interfaces), SCENARIO(input_signals))
