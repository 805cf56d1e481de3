// The work of `twinvm doctor --soak`: soak SECONDS [off]
//
// It does what replicas are likeliest to differ in on real processors: new page tables, switches
// between processes, signals, vector registers that are zero, and approximate instructions. With
// "off" it is a kernel's first process, and ends by turning the power off.

#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/reboot.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <xmmintrin.h>

enum { NUMBERS = 1 << 17, ROUNDS = 20, TICK_MICROSECONDS = 20000 };

static float numbers[NUMBERS];
static volatile sig_atomic_t ticks;

static void on_tick(int number) { ticks += number; }

static uint8_t approximate(unsigned seed) {
  for (unsigned i = 0; i < NUMBERS; ++i) numbers[i] = (float)(i + seed + 1);
  uint32_t sum = 0;
  for (unsigned round = 0; round < ROUNDS; ++round) {
    for (unsigned i = 0; i < NUMBERS; i += 4) {
      const __m128 four = _mm_loadu_ps(&numbers[i]);
      const __m128 next = _mm_add_ps(_mm_rcp_ps(four), _mm_rsqrt_ps(four));
      _mm_storeu_ps(&numbers[i], next);
      sum = sum * 31 + (uint32_t)_mm_cvtsi128_si32(_mm_castps_si128(next));
    }
  }
  return sum % 251;
}

int main(int argc, char** argv) {
  if (argc < 2) return EXIT_FAILURE;
  const time_t end = time(NULL) + strtol(argv[1], NULL, 10);
  const struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
  const struct itimerval timer = {{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}};
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &timer, NULL);

  for (unsigned seed = 0; seed == 0 || time(NULL) < end; ++seed) {
    const pid_t child = fork();
    const uint8_t answer = approximate(seed);
    if (child == 0) _exit(answer);
    int status = 0;
    if (waitpid(child, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != answer) {
      return EXIT_FAILURE;
    }
  }
  return argc > 2 ? reboot(RB_POWER_OFF) : EXIT_SUCCESS;
}
