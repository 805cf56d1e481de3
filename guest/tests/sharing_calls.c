// build: dynamic -D_GNU_SOURCE -pthread
// What processes share: memory, semaphores, locks, and the newer calls on files and pipes.

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "children.h"

struct Shared {
  pthread_mutex_t mutex;
  sem_t finished;
  long count;
};

static void count_together(struct Shared* shared) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&shared->mutex, &attributes);
  sem_init(&shared->finished, 1, 0);
  for (int child = 0; child < 3; ++child) {
    CHILD(for (int i = 0; i < 300; ++i) {
      pthread_mutex_lock(&shared->mutex);
      const long seen = shared->count;
      if (i % 8 == 0) sched_yield();
      shared->count = seen + 1;
      pthread_mutex_unlock(&shared->mutex);
    } sem_post(&shared->finished));
  }
  for (int child = 0; child < 3; ++child) sem_wait(&shared->finished), wait(NULL);
  SHOW(shared->count);
  end_of(CHILD(pthread_mutex_lock(&shared->mutex); raise(SIGKILL)));
  SHOW(pthread_mutex_lock(&shared->mutex) == EOWNERDEAD);
  pthread_mutex_unlock(&shared->mutex);
}

static void* view_of(int fd) {
  if (fd >= 0 && ftruncate(fd, 4096) < 0) abort();
  return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static void shared_memory(void) {
  count_together(view_of(-1));
  count_together(view_of(memfd_create("shared", 0)));
  count_together(view_of(open("file", O_RDWR | O_CREAT | O_TRUNC, 0600)));
  char name[32];
  snprintf(name, sizeof name, "/twinvm-test-%d", getpid());
  const int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
  shm_unlink(name);
  count_together(view_of(fd));
}

static void system_v(void) {
  const int id = shmget(IPC_PRIVATE, 10000, 0600);
  void* memory = shmat(id, NULL, 0);
  struct shmid_ds status;
  end_of(CHILD(shmctl(id, IPC_STAT, &status); SHOW(status.shm_nattch); SHOW(status.shm_segsz)));
  SHOW(shmctl(id, IPC_RMID, NULL));
  count_together(memory);
  SHOW(shmdt(memory));
  SHOW(shmctl(id, IPC_STAT, &status));

  const int set = semget(IPC_PRIVATE, 2, 0600);
  SHOW(semop(set, &(struct sembuf){0, -1, IPC_NOWAIT}, 1));
  SHOW(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){0, 5000000}));
  const pid_t child = CHILD(SHOW(semop(set, (struct sembuf[]){{0, -2, 0}, {1, 5, SEM_UNDO}}, 2)));
  semctl(set, 0, SETVAL, 3);
  end_of(child);
  SHOW(semctl(set, 0, GETVAL));
  SHOW(semctl(set, 1, GETVAL));
  SHOW(semctl(set, 0, IPC_RMID));
  SHOW(semctl(set, 0, GETVAL));
}

static int lock(int fd, int command, short type, off_t start, off_t size) {
  return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = size});
}

static void show_obstacle(int fd, off_t start) {
  struct flock found = {.l_type = F_WRLCK, .l_start = start, .l_len = 1};
  fcntl(fd, F_GETLK, &found);
  printf("%d %ld %ld %d\n", found.l_type, found.l_start, found.l_len, found.l_pid == getppid());
}

static void locks(void) {
  const int fd = open("locked", O_RDWR | O_CREAT, 0600);
  SHOW(lock(fd, F_SETLK, F_WRLCK, 0, 10));
  SHOW(lock(fd, F_SETLK, F_RDLCK, 10, 10));
  end_of(CHILD(SHOW(lock(fd, F_SETLK, F_RDLCK, 5, 1)); SHOW(lock(fd, F_SETLK, F_RDLCK, 15, 10));
               show_obstacle(fd, 3); close(fd)));
  // The host still holds the parent's, which a lock of another kind finds.
  SHOW(lock(fd, F_OFD_SETLK, F_WRLCK, 16, 1));
  SHOW(lock(fd, F_OFD_SETLK, F_WRLCK, 22, 1));

  const struct Baton held = make_baton();
  const pid_t waiter =
      CHILD(lock(fd, F_SETLK, F_WRLCK, 30, 1); pass(held); exit(lock(fd, F_SETLKW, F_WRLCK, 0, 1)));
  await(held);
  usleep(200000);
  SHOW(lock(fd, F_SETLKW, F_WRLCK, 30, 1));
  close(dup(fd));
  SHOW(end_of(waiter));

  SHOW(flock(fd, LOCK_EX));
  end_of(CHILD(SHOW(flock(fd, LOCK_EX | LOCK_NB));
               SHOW(flock(open("locked", O_RDONLY), LOCK_SH | LOCK_NB))));
}

static void seals(void) {
  const int fd = memfd_create("sealed", MFD_ALLOW_SEALING);
  SHOW(fcntl(memfd_create("plain", 0), F_ADD_SEALS, F_SEAL_GROW));
  void* view = view_of(fd);
  SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK));
  SHOW(ftruncate(fd, 1));
  SHOW(pwrite(fd, "a", 1, 4096));
  SHOW(pwrite(fd, "a", 1, 4095));
  SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
  munmap(view, 4096);
  SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL));
  SHOW(fcntl(fd, F_GET_SEALS));
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  SHOW(write(open(path, O_WRONLY), "a", 1));
  SHOW(view_of(fd));
  SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW));
}

static void pipes(void) {
  const struct Baton from = make_baton();
  const struct Baton to = make_baton();
  SHOW(tee(from.ends[0], to.ends[1], 9, SPLICE_F_NONBLOCK));
  SHOW(vmsplice(from.ends[1], &(struct iovec){"abcdef", 6}, 1, 0));
  SHOW(tee(from.ends[0], to.ends[1], 4, 0));
  SHOW(splice(from.ends[0], NULL, to.ends[1], NULL, 5, 0));
  show_read(to.ends[0]);
  show_read(from.ends[0]);
}

static void notifications(void) {
  mkdir("watched", 0700);
  const int fd = inotify_init1(0);
  const int watch = inotify_add_watch(fd, "watched", IN_CREATE | IN_DELETE | IN_CLOSE_WRITE);
  SHOW(inotify_add_watch(fd, "absent", IN_CREATE));
  CHILD(usleep(10000); close(creat("watched/new", 0600)); unlink("watched/new"));
  for (int i = 0; i < 3; ++i) {
    _Alignas(struct inotify_event) char bytes[sizeof(struct inotify_event) + 16];
    const struct inotify_event* event = (void*)bytes;
    if (read(fd, bytes, sizeof bytes) > 0)
      printf("%d %x %s\n", event->wd == watch, event->mask, event->name);
  }
  wait(NULL);
  SHOW(inotify_rm_watch(fd, watch));
  SHOW(inotify_rm_watch(fd, watch));
}

static int opens(int directory, const char* path, unsigned resolve) {
  const struct open_how how = {.resolve = resolve};
  return syscall(SYS_openat2, directory, path, &how, sizeof how) < 0 ? -1 : 0;
}

static void confined_paths(void) {
  mkdir("top", 0700);
  close(creat("top/file", 0600));
  if (symlink("/file", "top/absolute") + symlink("file", "top/relative") == -1) abort();
  const int top = open("top", O_PATH);
  SHOW(opens(top, "../top/file", 0));
  SHOW(opens(top, "../top/file", RESOLVE_BENEATH));
  SHOW(opens(top, "../../file", RESOLVE_IN_ROOT));
  SHOW(opens(top, "absolute", RESOLVE_BENEATH));
  SHOW(opens(top, "absolute", RESOLVE_IN_ROOT));
  SHOW(opens(top, "relative", RESOLVE_BENEATH));
  SHOW(opens(top, "relative", RESOLVE_NO_SYMLINKS));
  SHOW(opens(top, "/proc/version", RESOLVE_NO_XDEV));
  SHOW(opens(top, "file", 1 << 20));
}

static void remote_memory(void) {
  static char text[3 * 4096];
  const struct Baton ready = make_baton(), go = make_baton();
  const pid_t child =
      CHILD(memset(text, 'c', sizeof text); pass(ready); await(go); exit(text[5000]));
  await(ready);
  const struct iovec all = {text, sizeof text}, with_a_hole[] = {{text, 6000}, {NULL, 1}};
  SHOW(process_vm_readv(child, &all, 1, with_a_hole, 2, 0));
  SHOW(strlen(text));
  SHOW(process_vm_readv(child, &all, 1, with_a_hole + 1, 1, 0));
  text[5000] = 7;
  SHOW(process_vm_writev(child, &all, 1, &all, 1, 0));
  pass(go);
  SHOW(end_of(child));
}

MAIN(SCENARIO(shared_memory), SCENARIO(system_v), SCENARIO(locks), SCENARIO(seals), SCENARIO(pipes),
     SCENARIO(notifications), SCENARIO(confined_paths), SCENARIO(remote_memory))
