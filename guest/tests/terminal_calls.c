// build: dynamic -D_GNU_SOURCE
// Pseudo-terminals, and job control on them.

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <utmp.h>

#include "children.h"

static int master;
static int slave;

static void open_pair(void) {
  if (openpty(&master, &slave, NULL, NULL, NULL) < 0) abort();
}

/// Linux passes the keys on a moment later.
static void type(const char* keys) {
  if (write(master, keys, strlen(keys)) < 0) abort();
  usleep(50000);
}

static void editing(void) {
  open_pair();
  const char* lines[] = {
      "plain\r",  "ab\177c\n", "one two\027x\n", "gone\025kept\n", "a\026\003\001\177b\n",
      "half\004", "x\003y\n"};
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    type(lines[i]);
    show_read(slave);
    if (i != 6) show_read(master);
  }
  type("\004");
  show_read(slave);
}

static void modes(void) {
  open_pair();
  SHOW(strcmp(ttyname(slave), ptsname(master)));
  struct termios settings;
  tcgetattr(slave, &settings);
  printf("%o %o %o %o\n", settings.c_iflag, settings.c_oflag, settings.c_cflag, settings.c_lflag);
  SHOW(write(slave, "a\nb", 3));
  usleep(50000);
  show_read(master);
  cfmakeraw(&settings);
  settings.c_cc[VMIN] = 0;
  settings.c_cc[VTIME] = 1;
  tcsetattr(slave, TCSANOW, &settings);
  show_read(slave);
  type("\003\r");
  show_read(slave);
  close(slave);
  struct pollfd entry = {master, POLLIN, 0};
  poll(&entry, 1, 0);
  SHOW(entry.revents);
  show_read(master);
}

static void nothing(int signal) { (void)signal; }

static pid_t start_job(void) {
  const pid_t job =
      CHILD(setpgid(0, 0); signal(SIGTTOU, SIG_DFL); for (char byte; read(slave, &byte, 1) > 0;){});
  setpgid(job, job);
  return job;
}

static void act_as_shell(void) {
  setsid();
  SHOW(tcgetpgrp(slave));
  SHOW(ioctl(slave, TIOCSCTTY, 0));
  SHOW(tcgetpgrp(slave) == getpid());
  SHOW(open("/dev/tty", O_RDWR) > 0);
  signal(SIGTTOU, SIG_IGN);
  const pid_t job = start_job();
  SHOW(status_of(job, WUNTRACED));
  SHOW(tcsetpgrp(slave, job));
  kill(job, SIGCONT);
  type("\032");
  SHOW(status_of(job, WUNTRACED));
  kill(job, SIGCONT);
  type("\003");
  SHOW(end_of(job));
  SHOW(tcsetpgrp(slave, getpid()));

  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGWINCH);
  signal(SIGWINCH, nothing);
  sigprocmask(SIG_BLOCK, &set, NULL);
  ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 9});
  SHOW(sigwaitinfo(&set, NULL));
}

static void jobs(void) {
  open_pair();
  SHOW(end_of(CHILD(act_as_shell())));
  open_pair();
  const struct Baton ready = make_baton();
  const pid_t leader = CHILD(close(master); login_tty(slave); pass(ready); for (;;) pause());
  await(ready);
  close(master);
  SHOW(end_of(leader));
  show_read(slave);
}

MAIN(SCENARIO(editing), SCENARIO(modes), SCENARIO(jobs))
