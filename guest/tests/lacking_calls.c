// Asks for something that `twinvm exec` lacks and ignores the answer, or only probes for it.
// build: dynamic

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/membarrier.h>
#include <netdb.h>
#include <pwd.h>
#include <signal.h>

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "scenarios.h"

static int ends[2];
static const struct sockaddr_un kService = {AF_UNIX, "service"};

static void queue(void) { SHOW(msgctl(-1, IPC_RMID, NULL)); }
static void own_files(void) { SHOW(syscall(SYS_clone, CLONE_FILES, 0)); }
static void packet_pipe(void) { SHOW(pipe2(ends, O_DIRECT)); }
static void urgent_data(void) { SHOW(send(socket(AF_INET, SOCK_STREAM, 0), "", 1, MSG_OOB)); }
static void client(void) {
  SHOW(connect(socket(AF_UNIX, SOCK_STREAM, 0), (const void*)&kService, sizeof kService));
}
static void lease(void) { SHOW(fcntl(open(".", O_RDONLY), F_SETLEASE, F_RDLCK)); }
static void input_signal(void) { SHOW(fcntl(STDIN_FILENO, F_SETFL, O_ASYNC)); }
static void space_used(void) { SHOW(ioctl(open(".", O_RDONLY), FIOQSIZE, &(off_t){0})); }
static void counter_trap(void) { SHOW(prctl(PR_SET_TSC, PR_TSC_SIGSEGV)); }
static void old_names(void) { SHOW(personality(UNAME26)); }
static void barrier(void) { SHOW(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0)); }
static void parents_priority(void) { SHOW(getpriority(PRIO_PROCESS, getppid())); }
static void wake_parent(void) { SHOW(kill(getppid(), SIGCONT)); }

static void own_memory(void) { SHOW(open("/proc/self/mem", O_RDONLY)); }

static void old_entry(void) {
  enum { kGetPid32 = 20 };
  long result = kGetPid32;
  signal(SIGSEGV, _exit);
  __asm__ volatile("int $0x80" : "+a"(result));
}

static void probes(void) {
  SHOW(syscall(400));
  SHOW(syscall(100000));
  SHOW(syscall(-1));
  SHOW(syscall(SYS_tuxcall));
  SHOW(prctl(12345));
  SHOW(prctl(PR_CAPBSET_READ, CAP_CHOWN));
  SHOW(prctl(PR_GET_SECUREBITS));
  SHOW(fcntl(STDIN_FILENO, 12345));
  SHOW(fcntl(STDIN_FILENO, F_GETOWN));
  SHOW(ioctl(open("/dev/null", O_RDONLY), TIOCMGET, ends));
  SHOW(kill(getppid(), 0));
  SHOW(kill(0x7fffffff, 0));
  SHOW(getpgid(0x7fffffff));
  SHOW(getsid(getppid()) > 0);
  SHOW(syscall(SYS_ioprio_get, 1, 0) >= 0);

  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2];
  SHOW(syscall(SYS_capget, &header, sets));
  printf("%x %x\n", sets[0].effective, sets[1].effective);
  SHOW(syscall(SYS_capset, &header, sets));

  const int loose = socket(AF_INET, SOCK_STREAM, 0);
  SHOW(setsockopt(loose, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)));
  SHOW(close(loose));
  client();
  SHOW(getpwnam("no such user") == NULL);
  struct addrinfo* found = NULL;
  SHOW(getaddrinfo("127.0.0.1", NULL, NULL, &found));
}

MAIN(SCENARIO(queue), SCENARIO(own_files), SCENARIO(packet_pipe), SCENARIO(urgent_data),
     SCENARIO(lease), SCENARIO(input_signal), SCENARIO(space_used), SCENARIO(counter_trap),
     SCENARIO(old_names), SCENARIO(barrier), SCENARIO(parents_priority), SCENARIO(wake_parent),
     SCENARIO(own_memory), SCENARIO(old_entry), SCENARIO(probes))
