// build: dynamic -lseccomp
// in_container COMMAND...: runs a command with the system calls of Linux 5.10, less those that
// Docker's default profile refuses to a container without capabilities.

#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char refused[] =
    "acct add_key bpf chroot clock_adjtime clock_settime delete_module fanotify_init finit_module "
    "fsconfig fsmount fsopen fspick get_mempolicy init_module io_uring_enter io_uring_register "
    "io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl lookup_dcookie mbind "
    "migrate_pages mount move_mount move_pages name_to_handle_at open_by_handle_at open_tree "
    "perf_event_open personality pidfd_getfd pivot_root process_madvise process_vm_readv "
    "process_vm_writev ptrace quotactl reboot request_key set_mempolicy setdomainname sethostname "
    "setns settimeofday swapoff swapon sysfs syslog umount2 unshare uselib userfaultfd ustat "
    "vhangup "
    "vmsplice";

static void check(int result) {
  if (result == 0) return;
  fprintf(stderr, "in_container: %s\n", strerrordesc_np(-result));
  exit(99);
}

int main(int argc, char** argv) {
  enum { kFirstAfter510 = 441, kEnd = 512 };
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  char* rest = refused;
  for (const char* name; (name = strsep(&rest, " ")) != NULL;) {
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(name), 0));
  }
  for (unsigned flag = 1; flag != 0; flag *= 2) {
    const unsigned namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    if ((flag & namespaces) == 0) continue;
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                           SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag)));
  }
  check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0));
  for (int call = kFirstAfter510; call < kEnd; ++call) {
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0));
  }
  check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(madvise), 1,
                         SCMP_A2(SCMP_CMP_GT, MADV_PAGEOUT)));
  check(seccomp_load(filter));
  if (argc > 1) execvp(argv[1], argv + 1);
  return 99;
}
