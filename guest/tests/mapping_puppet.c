// Usage: mapping_puppet FILE. Maps the file and obeys the words of its input, each with two
// numbers. It makes no call that it is not told to, and says nothing until "say".

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kSize = 1 << 18 };

static int fd;
static volatile unsigned char* bytes;

static int lock_all(short type) { return fcntl(fd, F_SETLKW, &(struct flock){.l_type = type}); }

/// Adds to two counters, in different blocks of the file.
static void count(long times, int lock) {
  for (long i = 0; i < times; ++i) {
    flock(lock, LOCK_EX);
    ++*(volatile long*)bytes;
    ++*(volatile long*)(bytes + kSize / 2);
    flock(lock, LOCK_UN);
  }
}

static void obey(const char* word, long first, long second) {
  if (strcmp(word, "say") == 0) printf("%ld is %d.\n", first, bytes[first]);
  if (strcmp(word, "store") == 0) bytes[first] = second;
  if (strcmp(word, "copy") == 0) bytes[first] = bytes[second];
  if (strcmp(word, "flock") == 0) flock(fd, first != 0 ? LOCK_EX : LOCK_UN);
  if (strcmp(word, "lock") == 0) lock_all(first != 0 ? F_WRLCK : F_UNLCK);
  if (strcmp(word, "rename") == 0) rename("old", "new");
  if (strcmp(word, "remap") == 0) munmap(mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0), 1);
  if (strcmp(word, "count") == 0) count(first, second != 0 ? open("lock", O_CREAT, 0600) : fd);
  if (strcmp(word, "wake") == 0) syscall(SYS_futex, bytes + first, FUTEX_WAKE, 1);
  while (strcmp(word, "spin") == 0 && bytes[first] != second) __builtin_ia32_pause();
  while (strcmp(word, "wait") == 0 && bytes[first] == 0) {
    syscall(SYS_futex, bytes + first, FUTEX_WAIT, 0, NULL);
  }
  for (long i = 0; strcmp(word, "race") == 0 && i < first; ++i) {
    __atomic_fetch_add((volatile long*)bytes, 1, __ATOMIC_SEQ_CST);
  }
}

int main(int argc, char** argv) {
  fd = open(argv[argc - 1], O_RDWR);
  bytes = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  char word[16];
  char first[24];
  char second[24];
  while (scanf("%15s %23s %23s", word, first, second) == 3) {
    obey(word, strtol(first, NULL, 0), strtol(second, NULL, 0));
  }
  return 0;
}
