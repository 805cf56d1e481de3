// Sends back what it receives, until Ctrl-D.

#include "bare.h"

enum { DATA_READY = 1, END = 4 };

void start(void) {
  print("ready\n");
  for (;;) {
    while ((in8(COM1_STATUS) & DATA_READY) == 0) continue;
    const uint8_t byte = in8(COM1);
    if (byte == END) power_off();
    out8(COM1, byte);
  }
}
