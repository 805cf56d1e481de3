// Usage: file_shuffle SEED STEPS. Takes random steps with mappings, descriptors, truncation and
// renames on a few files in the working directory, and prints all that it sees.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

#include "attempt.h"
#include "scenarios.h"

enum { kPage = 4096, kPages = 40, kSpan = kPages * kPage, kSlots = 4, kMost = 6000 };

struct View {
  char* bytes;
  size_t size;
  off_t offset;
  int fd;  ///< A duplicate of its own, to learn the file's size.
};

static const char* const kNames[] = {"a", "b", "c"};
static int fds[kSlots] = {-1, -1, -1, -1};
static struct View views[kSlots];
static char buffer[kMost];
static uint64_t state;

static long below(long limit) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (long)((state >> 33) % limit);
}

/// Mostly near a few places, so that steps meet.
static long place(void) {
  static const long kFavourites[] = {0, kPage - 20, 16L * kPage - 20, 33L * kPage};
  return below(4) == 0 ? below(kSpan) : kFavourites[below(4)] + below(40);
}

static long length(void) { return 1 + below(below(5) == 0 ? kMost : 30); }

static long digest(const volatile char* bytes, long size) {
  uint32_t sum = size;
  for (long i = 0; i < size; ++i) sum = sum * 31 + (unsigned char)bytes[i];
  return sum;
}

static const char* noise(long size) {
  for (long i = 0; i < size; ++i) buffer[i] = (char)below(4);
  return buffer;
}

static void reopen(int* fd) {
  static const int kFlags[] = {O_RDWR, O_RDWR, O_RDWR | O_APPEND, O_RDWR | O_TRUNC, O_RDONLY};
  close(*fd);
  const char* name = kNames[below(3)];
  *fd = below(8) == 0 ? memfd_create(name, 0) : open(name, kFlags[below(5)] | O_CREAT, 0600);
  if (below(2) == 0) SHOW(ftruncate(*fd, kSpan - below(kPage)));
}

static void remap(struct View* view, int fd) {
  if (view->bytes != NULL) {
    munmap(view->bytes, view->size);
    close(view->fd);
  }
  *view = (struct View){.offset = below(3) == 0 ? below(20) * kPage : 0, .fd = dup(fd)};
  view->size = kSpan - view->offset;
  view->bytes = mmap(NULL, view->size, PROT_READ | PROT_WRITE,
                     below(3) == 0 ? MAP_PRIVATE : MAP_SHARED, fd, view->offset);
  SHOW(view->bytes == MAP_FAILED ? -1 : 0);
  if (view->bytes != MAP_FAILED) return;
  view->bytes = NULL;
  close(view->fd);
}

static void use_descriptor(int fd) {
  const long at = place();
  const long size = length();
  switch (below(10)) {
    case 0:
    case 1: SHOW(pwrite(fd, noise(size), size, at)); break;
    case 2: SHOW(write(fd, noise(size), size)); break;
    case 3: SHOW(lseek(fd, at, SEEK_SET)); break;
    case 4: SHOW(digest(buffer, read(fd, buffer, size))); break;
    case 5: SHOW(ftruncate(fd, at)); break;
    case 6: SHOW(fcntl(fd, F_SETFL, below(2) == 0 ? O_APPEND : 0)); break;
    default: SHOW(digest(buffer, pread(fd, buffer, size, at)));
  }
}

static void use_view(struct View* view, int fd) {
  struct stat status;
  const long at = place();
  long size = length();
  if (view->bytes == NULL || at < view->offset || fstat(view->fd, &status) < 0) return;
  char* bytes = view->bytes + (at - view->offset);
  // What a store past the end of a file leaves behind is up to the file system.
  const long end = status.st_size < kSpan ? status.st_size : kSpan;
  if (at >= end) return SHOW(attempt(bytes, PROT_READ));
  if (size > end - at) size = end - at;
  switch (below(12)) {
    case 0: SHOW(msync(view->bytes, view->size, MS_ASYNC)); break;
    case 1: SHOW(madvise(view->bytes, view->size, MADV_DONTNEED)); break;
    case 2: {
      void* elsewhere = mmap(NULL, view->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      view->bytes =
          mremap(view->bytes, view->size, view->size, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere);
      break;
    }
    // A single byte, since a longer read could reach pages that it then does not fill.
    case 3: SHOW(fd == -1 || pread(fd, buffer, 1, 7) < 1 || pread(fd, bytes, 1, 7)); break;
    case 4:
    case 5:
    case 6:
    case 7: memcpy(bytes, noise(size), size); break;
    default: SHOW(digest(bytes, size));
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  state = strtoull(argv[1], NULL, 0);
  for (int slot = 0; slot < kSlots; ++slot) reopen(&fds[slot]);
  for (long steps = strtol(argv[2], NULL, 0); steps > 0; --steps) {
    int* fd = &fds[below(kSlots)];
    struct View* view = &views[below(kSlots)];
    const char* name = kNames[below(3)];
    const long kind = below(100);
    if (kind < 4) {
      reopen(fd);
    } else if (kind < 11) {
      remap(view, *fd);
    } else if (kind < 12) {
      SHOW(rename(name, kNames[below(3)]));
    } else if (kind < 13) {
      SHOW(below(2) == 0 ? unlink(name) : truncate(name, place()));
    } else if (kind < 40) {
      use_descriptor(*fd);
    } else {
      use_view(view, *fd);
    }
  }
  return 0;
}
