// Maps, protects and moves memory. Files go into the working directory.

#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "attempt.h"
#include "scenarios.h"

enum { kPage = 4096, kMiB = 1 << 20, kReadWrite = PROT_READ | PROT_WRITE };

static char* anonymous(size_t size) {
  return mmap(NULL, size, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int file_of(const char* text, size_t size) {
  const int fd = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (write(fd, text, strlen(text)) < 0 || ftruncate(fd, size) < 0) exit(1);
  return fd;
}

static char byte_at(int fd, off_t offset) {
  char byte = 0;
  return pread(fd, &byte, 1, offset) == 1 ? byte : '?';
}

static void protect_a_page_of(size_t size) {
  char* block = anonymous(size);
  char* page = block + size / 2;
  memset(block, 0xc3, size);  // RET
  SHOW(attempt(page, PROT_EXEC));
  SHOW(mprotect(page, kPage, PROT_READ | PROT_EXEC));
  SHOW(attempt(page, PROT_EXEC));
  SHOW(attempt(page, PROT_WRITE));
  SHOW(attempt(page + kPage, PROT_WRITE));
  SHOW(mprotect(page, kPage, PROT_NONE));
  SHOW(attempt(page, PROT_READ));
  SHOW(mprotect(page, kPage, kReadWrite));
  SHOW(attempt(page, PROT_EXEC));
  SHOW(*page);
  SHOW(munmap(page, kPage));
  SHOW(attempt(page, PROT_READ));
  SHOW(mprotect(block, size, PROT_READ));
  SHOW(munmap(block, size));
  SHOW(attempt(block, PROT_READ));
}

static void protection(void) {
  protect_a_page_of(8 * kPage);
  // More often than huge pages are split one by one.
  for (int i = 0; i < 14; ++i) {
    protect_a_page_of(4 * kMiB);
    anonymous(4 * kMiB);
  }
}

static void reuse(void) {
  long stale = 0;
  for (int i = 1; i <= 40; ++i) {
    // Far more in all than the RAM that the test allows, and never at the same address.
    char* wish = (char*)0x100000000 + (size_t)i * 8 * kMiB;
    char* block = mmap(wish, 5 * kMiB, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    for (int at = 0; at < 5 * kMiB; at += 64 * kPage) stale += block[at]++;
    munmap(block, 5 * kMiB);
  }
  SHOW(stale);
  char* block = anonymous(3 * kPage);
  memset(block, 7, 3 * kPage);
  SHOW(madvise(block + kPage, kPage, MADV_DONTNEED));
  SHOW(block[0] * 100 + block[kPage] * 10 + block[2 * kPage]);
  char* heap = (char*)sbrk(4 * kPage) + 3 * kPage;
  *heap = 9;
  sbrk(-4 * kPage);
  SHOW(attempt(heap, PROT_READ));
  sbrk(4 * kPage);
  SHOW(*heap);
}

static void remapping(void) {
  size_t size = kPage;
  char* block = anonymous(size);
  for (char round = 1; round <= 15; ++round, size *= 2) {
    block[size - 1] = round;
    mmap(block + size, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block = mremap(block, size, 2 * size, MREMAP_MAYMOVE);
  }
  for (size_t end = kPage; end <= size; end *= 2) SHOW(block[end - 1]);
  SHOW(mremap(block, size, 2 * kPage, 0) == block);
  SHOW(attempt(block + 2 * kPage, PROT_READ));
  SHOW(mremap(block, kPage, 2 * kPage, 0));
  char* target = anonymous(2 * kPage);
  SHOW(mremap(block, 2 * kPage, 2 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  SHOW(target[kPage - 1]);
  SHOW(attempt(block, PROT_READ));
}

static void private_files(void) {
  const int fd = file_of("abc", kPage + 1);
  char* view = mmap(NULL, 3 * kPage, kReadWrite, MAP_PRIVATE, fd, 0);
  view[0] = 'X';
  SHOW(byte_at(fd, 0));
  SHOW(view[kPage + 1]);
  SHOW(attempt(view + 2 * kPage, PROT_READ));
  SHOW(write(fd, view + 2 * kPage, 1));
  SHOW(pwrite(fd, "z", 1, 2 * kPage));
  close(fd);
  SHOW(view[2 * kPage]);
  SHOW(madvise(view, kPage, MADV_DONTNEED));
  SHOW(view[0]);
}

static void shared_files(void) {
  const size_t size = 9 * kMiB;
  const int fd = file_of("abc", size - 10);
  char* view = mmap(NULL, size, kReadWrite, MAP_SHARED, fd, 0);
  const char* second = mmap(NULL, kPage, PROT_READ, MAP_SHARED, fd, 0);
  view[0] = 'X';
  SHOW(byte_at(fd, 0));
  SHOW(second[0]);
  view[2] = 'Z';
  SHOW(pwrite(fd, "Y", 1, 1));
  SHOW(write(fd, "W", 1));
  SHOW(msync(view, kPage, MS_SYNC));
  printf("%.4s %.4s\n", view, second);
  memset(view + kPage, 'm', size - kPage);
  SHOW(munmap(view + kPage, size - kPage));
  SHOW(byte_at(fd, 8 * kMiB));
  SHOW(lseek(fd, 0, SEEK_END));
  SHOW(ftruncate(fd, 3));
  SHOW(view[3]);
  char* appending = mmap(NULL, kPage, kReadWrite, MAP_SHARED, open("mapped", O_RDWR | O_APPEND), 0);
  appending[1] = 'A';
  munmap(appending, kPage);
  view[0] = 'E';  // Only the end of the process writes this back.
  SHOW(mmap(NULL, kPage, kReadWrite, MAP_SHARED, open("mapped", O_RDONLY), 0));
}

static void bad_arguments(void) {
  char* page = anonymous(2 * kPage);
  munmap(page + kPage, kPage);
  memset(page, 'a', kPage);
  SHOW(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  SHOW(mmap(NULL, -kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  SHOW(mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, 99, 0));
  SHOW(mmap(page, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
  SHOW(munmap(page + 1, kPage));
  SHOW(msync(page, 2 * kPage, MS_SYNC));
  SHOW(syscall(SYS_uname, NULL));
  SHOW(syscall(SYS_uname, page + kPage - 8));
  SHOW(syscall(SYS_uname, -8L));
  SHOW(syscall(SYS_uname, (void*)bad_arguments));
  SHOW(syscall(SYS_clock_gettime, CLOCK_REALTIME, 8));
  SHOW(syscall(SYS_getrandom, page + kPage, 8, 0));
  SHOW(syscall(SYS_execve, "/bin/true", 8, NULL));
  SHOW(syscall(100000));
}

__attribute__((noinline)) static int descend(int depth) {
  volatile char frame[64 * 1024];
  frame[0] = 1;
  return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

static void stack(void) {
  struct rlimit limit;
  SHOW(descend(100));
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = 32 * kMiB;
  SHOW(setrlimit(RLIMIT_STACK, &limit));
  SHOW(descend(400));
}

static void stack_overflow(void) { SHOW(descend(1 << 20)); }

static void exhaustion(void) {
  for (int i = 0; i < 200; ++i) *anonymous(2 * kMiB) = 1;
}

MAIN(SCENARIO(protection), SCENARIO(reuse), SCENARIO(remapping), SCENARIO(private_files),
     SCENARIO(shared_files), SCENARIO(bad_arguments), SCENARIO(stack), SCENARIO(stack_overflow),
     SCENARIO(exhaustion))
