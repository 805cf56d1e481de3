// ring FIRST_PORT MEMBERS ROUNDS [RANK]: members pass a number round by UDP on loopback, and each
// mixes its own state into it. A member that missed a message or took one twice would print other
// lines. The rank is SLURM_PROCID unless it is given.

#include <arpa/inet.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct message {
  uint64_t round;
  uint64_t value;
};

static struct sockaddr_in address_of(int port) {
  return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

int main(int argc, char** argv) {
  const char* given_rank = argc > 4 ? argv[4] : getenv("SLURM_PROCID");
  if (argc < 4 || given_rank == NULL) return 2;
  const int port = atoi(argv[1]), members = atoi(argv[2]), rank = atoi(given_rank);
  const uint64_t rounds = atoi(argv[3]);
  const struct sockaddr_in own = address_of(port + rank),
                           next = address_of(port + (rank + 1) % members);
  struct pollfd ready = {socket(AF_INET, SOCK_DGRAM, 0), POLLIN, 0};
  if (bind(ready.fd, (const struct sockaddr*)&own, sizeof own) < 0) return 3;

  // Only the last message is ever sent again, so members that are saved at different times get
  // stuck.
  struct message last = {rank == 0 ? 1 : 0, 1};
  uint64_t awaited = 1, state = rank;
  for (int silences = 0; awaited <= rounds || silences < 10;) {
    if (last.round != 0)
      sendto(ready.fd, &last, sizeof last, 0, (const struct sockaddr*)&next, sizeof next);
    struct message got = {0, 0};
    while (got.round != awaited && poll(&ready, 1, 30) > 0) {
      if (read(ready.fd, &got, sizeof got) != sizeof got) return 4;
      if (got.round != awaited && ++silences % 4 == 0) break;
    }
    ++silences;
    if (got.round != awaited || awaited > rounds) continue;
    silences = 0;
    state = state * 6364136223846793005U + got.value;
    printf("%lu %016lx\n", awaited++, state);
    fflush(stdout);
    usleep(2000);
    last = (struct message){rank == 0 ? awaited : got.round, state};
  }
  return 0;
}
