// build: dynamic -g

#define HARDENED
#include "planted.c"  // NOLINT(bugprone-suspicious-include)
