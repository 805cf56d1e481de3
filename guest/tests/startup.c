// Prints what a program is given when it starts.
// build: static-pie

#define _GNU_SOURCE
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "scenarios.h"

int main(int argc, char** argv) {
  for (int i = 0; i < argc; ++i) printf("[%s]\n", argv[i]);
  char name[16];
  prctl(PR_GET_NAME, name);
  printf("%s %s %s\n", name, (char*)getauxval(AT_EXECFN), (char*)getauxval(AT_PLATFORM));
  SHOW(getauxval(AT_PAGESZ));
  SHOW(getauxval(AT_UID) == getuid());
  SHOW(getauxval(AT_BASE));
  SHOW(getgroups(0, NULL));
  SHOW(getpid() == gettid());
  struct utsname system;
  uname(&system);
  printf("%s %s\n", system.sysname, system.machine);
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  SHOW(limit.rlim_cur);
  return 3;
}
