// Prints numbered lines without ever asking whether the port is ready.

#include "bare.h"

void start(void) {
  for (unsigned line = 0; line < 2000; ++line) print_line("line ", line);
  power_off();
}
