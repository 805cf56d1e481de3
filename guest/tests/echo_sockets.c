// Given /dev/fd/LISTENER and /dev/fd/DATAGRAMS, echoes for two clients and then two datagrams.
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static int echo(int fd) {
  static char buffer[1 << 16];
  const ssize_t count = read(fd, buffer, sizeof buffer);
  return count > 0 && write(fd, buffer, count) == count;
}

int main(int argc, char** argv) {
  int listener = -1;
  int datagrams = -1;
  if (argc != 3 || sscanf(argv[1], "/dev/fd/%d", &listener) != 1 ||
      sscanf(argv[2], "/dev/fd/%d", &datagrams) != 1) {
    return 1;
  }
  for (int i = 0; i < 2; ++i) {
    if (!echo(accept(listener, NULL, NULL))) return 2;
  }
  for (int i = 0; i < 2; ++i) {
    if (!echo(datagrams)) return 3;
  }
  return 0;
}
