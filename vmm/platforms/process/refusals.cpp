// What `twinvm exec` lacks. A program gets an error only if Linux systems give that one too, so
// that it has reason to expect it. Otherwise the run stops.

#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>

#include "platforms/process/families.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// Calls that many kernels are too old for or are built without, and those that Linux has dropped.
constexpr auto kOftenAbsent = std::to_array<long>(
    {SYS_add_key, SYS_bpf, SYS_futex_waitv, SYS_io_uring_enter, SYS_io_uring_register, SYS_kcmp,
     SYS_keyctl, SYS_landlock_add_rule, SYS_landlock_restrict_self, SYS_memfd_secret,
     SYS_migrate_pages, SYS_move_pages, SYS_name_to_handle_at, SYS_perf_event_open, SYS_request_key,
     SYS_set_mempolicy_home_node, SYS_userfaultfd,
     // Dropped
     SYS__sysctl, SYS_afs_syscall, SYS_create_module, SYS_epoll_ctl_old, SYS_epoll_wait_old,
     SYS_get_kernel_syms, SYS_getpmsg, SYS_nfsservctl, SYS_putpmsg, SYS_query_module, SYS_security,
     SYS_tuxcall, SYS_uselib, SYS_vserver});

struct CallNumbers {
  long first = 0;
  long last = 0;

  constexpr bool hold(long number) const { return first <= number && number <= last; }
};

/// From cachestat to file_setattr. They came after Linux 6.1, and after the system's headers.
constexpr CallNumbers kRecentCalls{451, 469};

/// No kernel for x86-64 has a call outside these, or ever will.
constexpr CallNumbers kOldNumbers{0, SYS_rseq};
constexpr CallNumbers kNewNumbers{SYS_pidfd_send_signal, 511};

constexpr auto kPrivilegedCalls = std::to_array<std::pair<long, int>>({
    {SYS_acct, CAP_SYS_PACCT},
    {SYS_chroot, CAP_SYS_CHROOT},
    {SYS_delete_module, CAP_SYS_MODULE},
    {SYS_finit_module, CAP_SYS_MODULE},
    {SYS_init_module, CAP_SYS_MODULE},
    {SYS_ioperm, CAP_SYS_RAWIO},
    {SYS_iopl, CAP_SYS_RAWIO},
    {SYS_kexec_file_load, CAP_SYS_BOOT},
    {SYS_kexec_load, CAP_SYS_BOOT},
    {SYS_mount, CAP_SYS_ADMIN},
    {SYS_open_by_handle_at, CAP_DAC_READ_SEARCH},
    {SYS_pivot_root, CAP_SYS_ADMIN},
    {SYS_reboot, CAP_SYS_BOOT},
    {SYS_setdomainname, CAP_SYS_ADMIN},
    {SYS_sethostname, CAP_SYS_ADMIN},
    {SYS_swapoff, CAP_SYS_ADMIN},
    {SYS_swapon, CAP_SYS_ADMIN},
    {SYS_umount2, CAP_SYS_ADMIN},
    {SYS_vhangup, CAP_SYS_TTY_CONFIG},
});

}  // namespace

Result serve_unlisted(Call& call) {
  if (call.in_version_1()) return refused<ENOSYS>(call);
  const long number = call.number();
  if ((!kOldNumbers.hold(number) && !kNewNumbers.hold(number)) || kRecentCalls.hold(number) ||
      std::ranges::count(kOftenAbsent, number) != 0) {
    return -ENOSYS;
  }
  for (const auto& [listed, capability] : kPrivilegedCalls) {
    if (listed == number) return privileged(call, capability, name_of_call(number));
  }
  return refused<ENOSYS>(call);
}

bool has_capability(Call& call, int capability) {
  if (call.process().saved_ids && call.process().facts.effective_user != 0) return false;
  const Reply reply = call.world().call(
      {.op = Op::inquire, .args = {static_cast<std::int64_t>(Inquiry::capabilities)}});
  if (reply.result < 0) return call.process().facts.effective_user == 0;
  const auto sets = load_all<__user_cap_data_struct>(reply.data);
  return (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

Result privileged(Call& call, int capability, std::string_view what) {
  if (!call.in_version_1() && !has_capability(call, capability)) return -EPERM;
  return call.noted_as_unsupported(what, EPERM);
}

std::int64_t probe_other_process(Call& call, int id) {
  if (id == call.tree().first_id) return -ESRCH;
  return call.world()
      .call({.op = Op::inquire, .args = {static_cast<std::int64_t>(Inquiry::process), id}})
      .result;
}

}  // namespace twinvm::process
