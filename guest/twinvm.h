/* Lets a program ask TwinVM for a mode, under `twinvm exec` or in a booted guest:
 *
 *   const enum twinvm_mode before = twinvm_get_mode();
 *   twinvm_set_mode(TWINVM_RELIABLE);
 *   ... the critical section ...
 *   twinvm_set_mode(before);
 *
 * A request is an RDTSC with a mark in a register. Anywhere else that is only an RDTSC, and both
 * calls return TWINVM_ABSENT. Copy this file into your project: it needs no library. */

#ifndef TWINVM_H
#define TWINVM_H

#include <poll.h>
#include <stdint.h>

enum twinvm_mode {
  TWINVM_ABSENT = 0, /* Not under TwinVM. As a request, it changes nothing. */
  TWINVM_RELIABLE = 1,
  TWINVM_PERFORMANCE = 2,
  TWINVM_SWITCHING = 3, /* Only as an answer. */
  TWINVM_REFUSED = 4    /* Only as an answer: the guest was started without --allow-switch. */
};

#define TWINVM_REQUEST_MARK 0x3f4d566e69775400ULL /* "TwinVM?" above the mode's byte */
#define TWINVM_ANSWER_MARK 0x214d566e69775400ULL  /* "TwinVM!" */

static inline enum twinvm_mode twinvm_request(enum twinvm_mode mode) {
#if defined(__x86_64__) && defined(__GNUC__)
  uint64_t message = TWINVM_REQUEST_MARK | mode;
  __asm__ volatile("rdtsc" : "+c"(message) : : "rax", "rdx", "memory");
  if (message >> 8 == TWINVM_ANSWER_MARK >> 8) return (enum twinvm_mode)(message & 0xff);
#endif
  (void)mode;
  return TWINVM_ABSENT;
}

/* Waits until the guest is in that mode. Returns it, or TWINVM_REFUSED or TWINVM_ABSENT. */
static inline enum twinvm_mode twinvm_set_mode(enum twinvm_mode mode) {
  enum twinvm_mode answer = twinvm_request(mode);
  for (; answer == TWINVM_SWITCHING; answer = twinvm_request(mode)) poll(0, 0, 1);
  return answer;
}

static inline enum twinvm_mode twinvm_get_mode(void) { return twinvm_set_mode(TWINVM_ABSENT); }

#endif
