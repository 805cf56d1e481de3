// Changes a terminal's modes as glibc does from 2.42 on, with each of the calls for struct
// termios2.

#include <asm/termbits.h>
#include <stdio.h>
#include <sys/ioctl.h>

int main(void) {
  const unsigned long setters[] = {TCSETS2, TCSETSW2, TCSETSF2};
  for (unsigned i = 0; i < sizeof setters / sizeof *setters; ++i) {
    struct termios2 modes;
    if (ioctl(0, TCGETS2, &modes) != 0) return 1;
    modes.c_lflag ^= ECHO;
    modes.c_cflag = (modes.c_cflag & ~CBAUD) | BOTHER;
    modes.c_ospeed = 12345 + i;
    struct termios2 after = {0};
    if (ioctl(0, setters[i], &modes) != 0 || ioctl(0, TCGETS2, &after) != 0) return 2;
    printf("%x %x %u\n", after.c_lflag, after.c_cflag, after.c_ospeed);
  }
  return 0;
}
