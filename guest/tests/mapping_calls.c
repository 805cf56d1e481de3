// Views of files, beside each other and beside descriptors. Files go into the working directory.
// build: -pthread

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "attempt.h"
#include "scenarios.h"

enum { kPage = 4096, kMiB = 1 << 20, kReadWrite = PROT_READ | PROT_WRITE };

static int sized(int fd, off_t size) {
  if (ftruncate(fd, size) < 0) exit(1);
  return fd;
}

static int new_file(int flags, off_t size) {
  return sized(open("mapped", O_RDWR | O_CREAT | O_TRUNC | flags, 0700), size);
}

static char* view(int fd, size_t size, int protection, int flags) {
  return mmap(NULL, size, protection, flags, fd, 0);
}

static char* anonymous(size_t size, int flags) {
  return view(-1, size, kReadWrite, flags | MAP_ANONYMOUS);
}

/// The compiler takes two views for two objects.
#define AT(address) (*(volatile char*)(address))

static void print_file(int fd) {
  unsigned char bytes[24];
  const ssize_t count = pread(fd, bytes, sizeof bytes, 0);
  for (ssize_t i = 0; i < count; ++i) printf("%02x ", bytes[i]);
  puts("");
}

static void mirror(int fd) {
  enum { kRing = 40 * kPage };
  char* ring = view(-1, 2UL * kRing, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
  for (char* half = ring; half < ring + 2L * kRing; half += kRing) {
    SHOW(mmap(half, kRing, kReadWrite, MAP_SHARED | MAP_FIXED, sized(fd, kRing), 0) == half);
  }
  for (int i = 0; i < 9; ++i) AT(ring + kRing - 3 + i) = (char)('a' + i);
  SHOW(AT(ring + 5));
  SHOW(AT(ring + 2L * kRing - 1));
  char* third = mremap(ring, 0, kPage, MREMAP_MAYMOVE);
  AT(third + 1) = '!';
  SHOW(AT(ring + 1));
  print_file(fd);
}

static void mirrors(void) {
  mirror(new_file(0, 0));
  mirror(memfd_create("ring", 0));
}

static void appends(void) {
  const int fd = new_file(O_APPEND, 3);
  char* shared = view(fd, 2UL * kPage, kReadWrite, MAP_SHARED);
  char* own = view(fd, 2UL * kPage, kReadWrite, MAP_PRIVATE);
  AT(shared) = 'a';
  SHOW(AT(own));
  SHOW(pwrite(fd, "xy", 2, 1));
  SHOW(write(fd, "z", 1));
  SHOW(AT(shared + 1) + AT(shared + 4) + AT(own + 5));
  AT(own + 1) = 'p';
  AT(shared + 2) = 'b';
  SHOW(AT(own + 2) + AT(shared + 1));
  print_file(fd);
  SHOW(attempt(own + kPage, PROT_READ));
  SHOW(ftruncate(fd, kPage + 1));
  SHOW(attempt(own + kPage, PROT_WRITE));
  SHOW(close(open("mapped", O_WRONLY | O_TRUNC)));
  SHOW(attempt(shared, PROT_READ));
  SHOW(attempt(own, PROT_READ));
  SHOW(truncate("mapped", 2L * kPage));
  SHOW(AT(shared) + AT(own + 1) + AT(own + kPage));
}

static void run_from(int fd, int flags) {
  static const char kReadsCounter[] = "\x0f\x31\xb8\x07\0\0\0\xc3";  // RDTSC; MOV EAX, 7; RET
  char* data = view(sized(fd, kPage), kPage, kReadWrite, MAP_SHARED);
  int (*volatile code)(void) = (int (*)(void))view(fd, kPage, PROT_READ | PROT_EXEC, flags);
  memcpy(data, kReadsCounter, sizeof kReadsCounter);
  SHOW(code());
  AT(data + 3) = 8;
  SHOW(code());
  print_file(fd);
  SHOW(pwrite(fd, "\x09", 1, 3));
  SHOW(code());
  print_file(fd);
}

static void code(void) {
  run_from(new_file(0, 0), MAP_SHARED);
  run_from(memfd_create("code", 0), MAP_SHARED);
  run_from(memfd_create("code", 0), MAP_PRIVATE);
}

/// Only recovery finds this RDRAND, since no branch leads to it.
static void hidden_code(void) {
  // LEA RAX, [RIP + 3]; JMP RAX; INT3; RDRAND EAX; RET
  static const char kCode[] = "\x48\x8d\x05\x03\0\0\0\xff\xe0\xcc\x0f\xc7\xf0\xc3";
  const int fd = new_file(0, kPage);
  char* both = view(fd, kPage, kReadWrite | PROT_EXEC, MAP_SHARED);
  memcpy(both, kCode, sizeof kCode);
  SHOW(fsync(fd));
  const long random = ((long (*)(void))both)();
  syscall(SYS_getpid, random);
  AT(both + sizeof kCode) = 1;
  print_file(fd);
}

static void* await_word(void* word) {
  while (AT(word) == 0) syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
  return NULL;
}

static void futexes(void) {
  const int fd = sized(memfd_create("word", 0), kPage);
  char* first = view(fd, kPage, kReadWrite, MAP_SHARED);
  pthread_t waiter = 0;
  pthread_create(&waiter, NULL, await_word, view(fd, kPage, kReadWrite, MAP_SHARED));
  while (syscall(SYS_futex, first, FUTEX_WAKE, 1) == 0) usleep(1000);
  AT(first) = 1;
  syscall(SYS_futex, first, FUTEX_WAKE, 1);
  SHOW(pthread_join(waiter, NULL));
}

static void advice(void) {
  const int fd = new_file(0, 2L * kPage);
  char* own = view(fd, 3UL * kPage, kReadWrite, MAP_PRIVATE);
  char* both = anonymous(kPage, MAP_SHARED);
  char* holed = anonymous(3UL * kPage, MAP_PRIVATE);
  AT(own) = AT(both) = AT(holed) = AT(holed + 2L * kPage) = 5;
  munmap(holed + kPage, kPage);
  SHOW(madvise(own, kPage, MADV_FREE) + madvise(both, kPage, MADV_FREE));
  SHOW(madvise(own, kPage, MADV_REMOVE));
  SHOW(madvise(both, kPage, MADV_DONTNEED));
  SHOW(AT(own) + AT(both));
  SHOW(madvise(own, kPage, MADV_DONTNEED) + madvise(both, kPage, MADV_REMOVE));
  SHOW(AT(own) + AT(both));
  SHOW(madvise(holed, 3UL * kPage, MADV_DONTNEED));
  SHOW(AT(holed) + AT(holed + 2L * kPage));
  SHOW(madvise(holed, kPage, 6));
  SHOW(mprotect(holed, 3UL * kPage, PROT_READ));
  SHOW(attempt(holed, PROT_WRITE));
  SHOW(attempt(holed + 2L * kPage, PROT_WRITE));
  SHOW(mlock(holed, 2UL * kPage));
  SHOW(msync(own, kPage, MS_SYNC | MS_ASYNC));
  SHOW(view(fd, kPage, kReadWrite, MAP_SHARED_VALIDATE | MAP_SYNC));
  SHOW(view(fd, kPage, kReadWrite, MAP_SHARED | MAP_GROWSDOWN));
}

static void stacks(void) {
  char* top = mmap((void*)0x300000000, kPage, kReadWrite,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN, -1, 0);
  SHOW(attempt(top - 1, PROT_WRITE));
  SHOW(attempt(top - 3L * kMiB, PROT_READ));
  SHOW(getcwd(top - 4L * kMiB, kPage) != NULL);
  SHOW(attempt(top - 3072L * kMiB, PROT_READ));
}

static void data_limit(void) {
  SHOW(setrlimit(RLIMIT_DATA, &(struct rlimit){8L * kMiB, RLIM_INFINITY}));
  char* half = anonymous(4UL * kMiB, MAP_PRIVATE);
  SHOW(anonymous(5UL * kMiB, MAP_PRIVATE));
  SHOW(anonymous(9UL * kMiB, MAP_SHARED) != MAP_FAILED);
  SHOW(mremap(half, 4UL * kMiB, 9UL * kMiB, MREMAP_MAYMOVE));
  SHOW(sbrk(5L * kMiB));
  char* reserved = view(-1, 5UL * kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
  SHOW(mprotect(reserved, 5UL * kMiB, kReadWrite));
  SHOW(mprotect(reserved, kMiB, kReadWrite));
}

/// More than one attempt at a call writes back, and more than the cache is given room for.
static void large(void) {
  enum { kSize = 14 * kMiB, kStep = 5 * kPage + 1 };
  const int fd = new_file(0, kSize);
  char* bytes = view(fd, kSize, kReadWrite, MAP_SHARED);
  long sum = 0;
  for (int at = 0; at < kSize; at += kStep) AT(bytes + at) = (char)at;
  SHOW(fsync(fd));
  for (int at = 0; at < kSize; at += kStep) sum += AT(bytes + at)++;
  SHOW(sum);
}

MAIN(SCENARIO(mirrors), SCENARIO(appends), SCENARIO(code), SCENARIO(hidden_code), SCENARIO(futexes),
     SCENARIO(advice), SCENARIO(stacks), SCENARIO(data_limit), SCENARIO(large))
