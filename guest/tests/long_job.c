// A job that changes files in every way, in its working directory. What it leaves there and prints
// depends only on its arguments and the file "input": long_job ROUNDS PAUSE_IN_MICROSECONDS.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 1024, TABLE = 300000, SLOTS = 64 };

static uint64_t memory[PAGES][PAGE / sizeof(uint64_t)];
static uint64_t state = 1;

#define MUST(condition) \
  if (!(condition)) perror(#condition), exit(1)

static uint64_t mix(uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15 + 1;
  return state ^= state >> 29;
}

/// Folds a word of a file into the state and replaces it, so a stale one would never wash out.
static void stir(int fd, off_t size) {
  const off_t at = mix(0) % size;
  uint64_t word = 0;
  MUST(pread(fd, &word, sizeof word, at) >= 0);
  word = mix(word);
  MUST(pwrite(fd, &word, sizeof word, at) == sizeof word);
}

static void stir_named(const char* name, int flags) {
  const int fd = open(name, O_RDWR | flags, 0644);
  MUST(fd >= 0);
  stir(fd, SLOTS);
  MUST(close(fd) == 0);
}

static void change_names(unsigned round, int table) {
  switch (round % 12) {
    case 0: MUST(mkdir("folder", 0755) == 0); break;
    case 1: stir_named("folder/draft", O_CREAT | O_EXCL); break;
    case 2: MUST(symlink("draft", "folder/link") == 0 && link("folder/draft", "other") == 0); break;
    case 3: MUST(rename("folder", "moved") == 0); break;
    case 4: stir_named("moved/link", 0); break;
    case 5: stir_named("result", O_CREAT); break;
    case 6: MUST(rename("moved/draft", "result") == 0 && unlink("moved/link") == 0); break;
    case 7: stir_named("other", 0); break;
    case 8: MUST(rmdir("moved") == 0 && unlink("other") == 0); break;
    case 9: stir_named("emptied", O_CREAT | O_TRUNC); break;
    case 10: MUST(ftruncate(table, TABLE - mix(0) % (TABLE / 2)) == 0); break;
    default: {
      struct stat status;
      MUST(stat("result", &status) == 0 &&
           chmod("result", 0600 | (mix(status.st_mode) & 066)) == 0);
    }
  }
}

static int64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char** argv) {
  MUST(argc == 3);
  const int input = open("input", O_RDONLY);
  const int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0644);
  const int table = open("table", O_RDWR | O_CREAT, 0644);
  const int unlinked = open("unlinked", O_RDWR | O_CREAT | O_EXCL, 0644);
  const int anonymous = memfd_create("scratch", 0);
  MUST(input >= 0 && log >= 0 && table >= 0 && unlinked >= 0 && anonymous >= 0);
  MUST(flock(log, LOCK_EX | LOCK_NB) == 0 && lockf(table, F_TLOCK, 100) == 0);
  MUST(ftruncate(anonymous, 2 * PAGE) == 0);
  uint64_t* shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, anonymous, 0);
  for (unsigned page = 0; page < PAGES; ++page) memory[page][0] = mix(page);

  int64_t time = 0, used = 0;
  for (unsigned round = 0, rounds = atoi(argv[1]); round < rounds; ++round) {
    uint64_t word = 0;
    if (read(input, &word, 3) < 3) lseek(input, 0, SEEK_SET);
    uint64_t* cell = memory[mix(word) % PAGES];
    *cell = mix(*cell);
    stir(table, TABLE);
    stir(unlinked, 3 * PAGE);
    shared[0] = mix(shared[1]);
    MUST(pread(anonymous, &word, sizeof word, 0) == sizeof word);
    MUST(pwrite(anonymous, &state, sizeof state, sizeof word) == sizeof state && word == state);
    if (round == 20) MUST(unlink("unlinked") == 0);
    change_names(round, table);

    const int64_t before = time, used_before = used;
    MUST((time = now(CLOCK_MONOTONIC)) >= before);
    MUST((used = now(CLOCK_PROCESS_CPUTIME_ID)) >= used_before);
    dprintf(log, "%u %lx\n", round, state);
    dprintf(STDOUT_FILENO, "round %u %lx\n", round, state);
    usleep(atoi(argv[2]));
  }
  for (unsigned page = 0; page < PAGES; ++page) mix(memory[page][0]);
  dprintf(STDOUT_FILENO, "done %lx\n", state);
  return 0;
}
