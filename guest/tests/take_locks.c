// Finds a file locked in both ways, waits for both locks, and gives them up after a line of input.
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 2) return 1;
  setbuf(stdout, NULL);
  const int fd = open(argv[1], O_RDWR);
  const struct flock whole = {.l_type = F_WRLCK};
  if (fcntl(fd, F_SETLK, &whole) == 0 || flock(fd, LOCK_EX | LOCK_NB) == 0) return 2;
  fputs("both refused\n", stdout);
  if (fcntl(fd, F_SETLKW, &whole) != 0 || flock(fd, LOCK_EX) != 0) return 3;
  fputs("both held\n", stdout);
  getchar();
  close(fd);
  fputs("closed\n", stdout);
  getchar();
  return 0;
}
