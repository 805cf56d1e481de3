#pragma once

// For programs that act out the scenario named by their first argument and print what they see.
// A test compares that with the native run, so nothing printed may depend on addresses or timing.

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// Prints an expression with its value, and with errno if that is -1.
#define SHOW(expression) show(#expression, (errno = 0, (long)(expression)))

static inline void show(const char* text, long value) {
  printf("%s = %ld %s\n", text, value, value == -1 ? strerrorname_np(errno) : "");
}

/// The value of an environment variable that the test has set.
static inline long number_in(const char* variable) { return strtol(getenv(variable), NULL, 0); }

struct Scenario {
  const char* name;
  void (*run)(void);
};

#define SCENARIO(function) \
  { #function, function }

#define MAIN(...)                                                       \
  int main(int argc, char** argv) {                                     \
    const struct Scenario all[] = {__VA_ARGS__};                        \
    setvbuf(stdout, NULL, _IOLBF, 0);                                   \
    for (size_t i = 0; argc > 1 && i < sizeof all / sizeof *all; ++i) { \
      if (strcmp(argv[1], all[i].name) != 0) continue;                  \
      all[i].run();                                                     \
      puts("done");                                                     \
      return 0;                                                         \
    }                                                                   \
    return 2;                                                           \
  }
