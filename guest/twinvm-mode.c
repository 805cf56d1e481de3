// twinvm-mode [reliable | performance]: shows or changes the mode from inside a guest.

#include <stdio.h>
#include <string.h>

#include "twinvm.h"

static int complain(const char* text) {
  fprintf(stderr, "twinvm-mode: %s\n", text);
  return 1;
}

int main(int argc, char** argv) {
  enum twinvm_mode wanted = TWINVM_ABSENT;
  if (argc == 2 && strcmp(argv[1], "reliable") == 0) wanted = TWINVM_RELIABLE;
  if (argc == 2 && strcmp(argv[1], "performance") == 0) wanted = TWINVM_PERFORMANCE;
  if (argc > 1 && wanted == TWINVM_ABSENT) return complain("give reliable, performance or nothing");

  const enum twinvm_mode mode = twinvm_set_mode(wanted);
  if (mode == TWINVM_ABSENT) return complain("this is not a guest of TwinVM");
  if (mode == TWINVM_REFUSED) return complain("the guest was started without --allow-switch");
  if (argc == 1) puts(mode == TWINVM_RELIABLE ? "reliable" : "performance");
  return 0;
}
