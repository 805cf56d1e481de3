// calls COUNT: makes that many system calls that have next to nothing to do.

#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; --left) (void)getuid();
  return 0;
}
