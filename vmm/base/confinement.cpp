#include "base/confinement.h"

#include <linux/ioctl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <sstream>

#include "base/error.h"

namespace twinvm {
namespace {

/// KVMIO, the type of all of KVM's ioctls.
constexpr unsigned kKvmIoctls = 0xae;

/// TCGETS2 and TCSETS2, TCSETSW2 and TCSETSF2, which glibc uses from 2.42 on. The kernel's header
/// for their structure cannot be included along with the C library's.
constexpr unsigned kTermios2Bytes = 44;
constexpr std::array<std::uint32_t, 4> kTermios2Ioctls{
    _IOC(_IOC_READ, 'T', 0x2a, kTermios2Bytes), _IOC(_IOC_WRITE, 'T', 0x2b, kTermios2Bytes),
    _IOC(_IOC_WRITE, 'T', 0x2c, kTermios2Bytes), _IOC(_IOC_WRITE, 'T', 0x2d, kTermios2Bytes)};

constexpr const char* kAllowedCalls =
    // Memory
    "brk madvise mincore mmap mprotect mremap munmap "
    // Threads, signals and time
    "clock_getres clock_gettime clock_nanosleep exit exit_group futex getcpu getpid getrusage "
    "gettid gettimeofday nanosleep restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn "
    "sched_getaffinity sched_setaffinity sched_yield set_robust_list setpriority sigaltstack time "
    "timer_create timer_delete timer_settime "
    // Descriptors
    "close dup dup2 dup3 eventfd2 fallocate fcntl fdatasync flock fstat fstatfs fsync ftruncate "
    "getdents64 lseek memfd_create pipe2 poll ppoll pread64 pwrite64 read readv sync_file_range "
    "syncfs write writev "
    // Paths, for durable checkpoints, recordings and core files
    "access chmod faccessat2 fchmod getcwd link linkat mkdir mkdirat newfstatat openat readlink "
    "readlinkat rename renameat renameat2 rmdir statfs statx truncate umask unlink unlinkat "
    "utimensat "
    // Shared folders
    "mknodat symlinkat "
    // The end of the helpers that were started before
    "wait4 "
    // User networking, the control socket and gdb
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmsg "
    "sendmmsg "
    "sendmsg sendto setsockopt shutdown socketpair "
    // Facts
    "getegid geteuid getgid getrandom getuid prlimit64 sysinfo uname";

class Filter {
 public:
  Filter() : context_(::seccomp_init(SCMP_ACT_ERRNO(EPERM)), ::seccomp_release) {
    if (!context_) fail("cannot make a seccomp filter");
  }

  void allow(int call) { check(::seccomp_rule_add(context_.get(), SCMP_ACT_ALLOW, call, 0)); }

  /// If the bits of `mask` in an argument are `value`. The kernel ignores the upper half of an int.
  void allow(int call, unsigned argument, std::uint64_t value, std::uint64_t mask = UINT32_MAX) {
    const scmp_arg_cmp condition{argument, SCMP_CMP_MASKED_EQ, mask, value};
    check(::seccomp_rule_add_array(context_.get(), SCMP_ACT_ALLOW, call, 1, &condition));
  }

  void hide(int call) {
    check(::seccomp_rule_add(context_.get(), SCMP_ACT_ERRNO(ENOSYS), call, 0));
  }

  void load() {
    check(::seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_TSYNC, 1));
    // Otherwise some kernels turn off speculation, which slows the guest.
    check(::seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_SSB, 1));
    check(::seccomp_load(context_.get()));
  }

 private:
  static void check(int result) {
    if (result >= 0) return;
    fail("cannot install the seccomp filter: {}; --no-seccomp runs without it",
         describe_errno(-result));
  }

  std::unique_ptr<void, decltype(&::seccomp_release)> context_;
};

}  // namespace

void confine() {
  Filter filter;
  std::istringstream names{kAllowedCalls};
  for (std::string name; names >> name;) filter.allow(::seccomp_syscall_resolve_name(name.c_str()));

  // The flags of clone3 are out of a filter's sight. Without it, the C library uses clone.
  filter.hide(SCMP_SYS(clone3));
  filter.allow(SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD);
  filter.allow(SCMP_SYS(tgkill), 0, ::getpid());
  filter.allow(SCMP_SYS(prctl), 0, PR_MCE_KILL);
  for (const int family : {AF_UNIX, AF_INET, AF_INET6}) filter.allow(SCMP_SYS(socket), 0, family);
  filter.allow(SCMP_SYS(ioctl), 1, kKvmIoctls << _IOC_TYPESHIFT, _IOC_TYPEMASK << _IOC_TYPESHIFT);
  for (const int request :
       {FIONREAD, FIONBIO, SIOCATMARK, TCGETS, TCSETS, TCSETSW, TCSETSF, TIOCGWINSZ, TIOCGPGRP}) {
    filter.allow(SCMP_SYS(ioctl), 1, request);
  }
  for (const std::uint32_t request : kTermios2Ioctls) filter.allow(SCMP_SYS(ioctl), 1, request);
  filter.load();
}

}  // namespace twinvm
