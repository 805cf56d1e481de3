#pragma once

// For scenarios with more than one process.

#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"

/// Runs the statements in a child, which then exits with 0. The value is the child's id.
#define CHILD(...)                                        \
  (last_child = fork(), last_child != 0 ? last_child : ({ \
     __VA_ARGS__;                                         \
     exit(0);                                             \
     0;                                                   \
   }))

static pid_t last_child __attribute__((unused));

static inline int status_of(pid_t child, int options) {
  int status = -1;
  while (waitpid(child, &status, options) < 0 && errno == EINTR) {
  }
  return status;
}

static inline int end_of(pid_t child) { return status_of(child, 0); }

/// Lets one process wait for another.
struct Baton {
  int ends[2];
};

static inline struct Baton make_baton(void) {
  struct Baton baton;
  if (pipe(baton.ends) < 0) abort();
  return baton;
}

static inline void pass(struct Baton baton) {
  if (write(baton.ends[1], "", 1) != 1) abort();
}

static inline void await(struct Baton baton) {
  char byte;
  while (read(baton.ends[0], &byte, 1) != 1) {
  }
}

/// Prints what one read gives, with control characters in octal.
static inline void show_read(int fd) {
  unsigned char bytes[256];
  const ssize_t count = read(fd, bytes, sizeof bytes);
  printf("read %zd %s \"", count, count < 0 ? strerrorname_np(errno) : "");
  for (ssize_t i = 0; i < count; ++i)
    printf(bytes[i] < ' ' || bytes[i] > '~' ? "\\%o" : "%c", bytes[i]);
  puts("\"");
}
