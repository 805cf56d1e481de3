// The result depends on thread-local variables: on one in the main thread, and on another in a
// second thread.
//
// build: dynamic -g

#include <pthread.h>
#include <stdio.h>

static __thread volatile long first_only = 3;
static __thread struct {
  volatile long unread;
  volatile long second_only;
} __attribute__((aligned(64))) tally;

static void pass_time(void) {
  for (int i = 0; i < 100000; ++i) tally.unread = i;
}

static void* second(void* unused) {
  tally.second_only = 4;
  pass_time();
  printf("%ld\n", tally.second_only);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, second, NULL);
  pthread_join(thread, NULL);
  pass_time();
  printf("%ld\n", first_only);
  return 0;
}
