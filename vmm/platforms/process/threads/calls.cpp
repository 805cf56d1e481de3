#include <asm/prctl.h>
#include <fmt/core.h>
#include <linux/membarrier.h>
#include <linux/sched.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/threads/futex.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kMostThreads = 16 * kKiB;
constexpr std::uint64_t kThreadFlags =
    CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;

/// What else a new thread may be given. The last few change nothing for one.
constexpr std::uint64_t kOptionalThreadFlags =
    CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_SYSVSEM |
    CLONE_DETACHED | CLONE_IO | CLONE_PARENT | CLONE_PTRACE | CLONE_UNTRACED | CSIGNAL;

/// Linux counts all of the user's threads, so it refuses at least where this does.
bool has_too_many_threads(Call& call) {
  const Process& process = call.process();
  const std::size_t count = process.threads.all().size();
  return count >= kMostThreads || (!call.in_version_1() && process.facts.user != 0 &&
                                   count >= process.facts.limits[RLIMIT_NPROC].rlim_cur);
}

VirtualAddress segment_base(std::uint64_t address) {
  if (address >= kUserSpace.end.value) throw Refusal{EPERM};
  return VirtualAddress{address};
}

/// The new thread starts at `stack` + `stack_size`.
Result start_thread(Call& call, const clone_args& wish) {
  Process& process = call.process();
  const auto has = [&](std::uint64_t flags) { return (wish.flags & flags) == flags; };
  if (!has(kThreadFlags)) return call.noted_as_unsupported("fork", ENOSYS);
  const std::uint64_t others = wish.flags & ~(kThreadFlags | kOptionalThreadFlags);
  if (others != 0 && !call.in_version_1()) {
    return call.unsupported(fmt::format("clone with the flags {:#x}", others), EINVAL);
  }
  if (has_too_many_threads(call)) return -EAGAIN;

  const Thread& parent = call.thread();
  Thread child{.id = ++process.last_thread_id,
               .name = parent.name,
               .scheduling = parent.scheduling,
               .context = process.threads.context(parent),
               .signals = {.blocked = parent.signals.blocked}};
  child.context.regs.rax = 0;
  if (wish.stack != 0) child.context.regs.rsp = wish.stack + wish.stack_size;
  if (has(CLONE_SETTLS)) child.context.fs_base = segment_base(wish.tls).value;
  if (has(CLONE_PARENT_SETTID)) call.put(VirtualAddress{wish.parent_tid}, child.id);
  if (has(CLONE_CHILD_SETTID)) call.put(VirtualAddress{wish.child_tid}, child.id);
  if (has(CLONE_CHILD_CLEARTID)) child.id_to_clear = VirtualAddress{wish.child_tid};
  return process.threads.add(std::move(child)).id;
}

Result sys_clone(Call& call) {
  return start_thread(call, {.flags = call.arg(0),
                             .child_tid = call.arg(3),
                             .parent_tid = call.arg(2),
                             .stack = call.arg(1),
                             .tls = call.arg(4)});
}

Result sys_clone3(Call& call) {
  if (call.arg(1) < CLONE_ARGS_SIZE_VER0) return -EINVAL;
  Bytes wish = call.read(call.pointer(0), std::min(call.arg(1), sizeof(clone_args)));
  wish.resize(sizeof(clone_args));
  if (load<clone_args>(wish).set_tid_size != 0) call.unsupported("clone3 with a chosen id", 0);
  return start_thread(call, load<clone_args>(wish));
}

Result sys_fork(Call& call) { return call.noted_as_unsupported("fork", ENOSYS); }

Result sys_exit_group(Call& call) {
  if (!write_back_some(call, kUserSpace)) return Yield{};
  call.process().exit(call.arg<std::uint8_t>(0));
  return 0;
}

Result sys_exit(Call& call) {
  if (call.process().threads.all().size() == 1) return sys_exit_group(call);
  announce_end(call.process(), call.thread());
  call.thread().ended = true;
  return 0;
}

Result sys_gettid(Call& call) { return call.thread_id(); }

Result sys_set_tid_address(Call& call) {
  call.thread().id_to_clear = call.pointer(0);
  return call.thread_id();
}

Result sys_arch_prctl(Call& call) {
  call.process().threads.unload(call.thread());
  Context& context = call.thread().context;
  switch (call.arg<int>(0)) {
    case ARCH_SET_FS: context.fs_base = segment_base(call.arg(1)).value; return 0;
    case ARCH_SET_GS: context.gs_base = segment_base(call.arg(1)).value; return 0;
    case ARCH_GET_FS: call.put(call.pointer(1), context.fs_base); return 0;
    case ARCH_GET_GS: call.put(call.pointer(1), context.gs_base); return 0;
    case ARCH_GET_CPUID: return 1;
    case ARCH_SET_CPUID:
    case ARCH_MAP_VDSO_32:
    case ARCH_MAP_VDSO_64:
      return call.unsupported(fmt::format("arch_prctl {:#x}", call.arg<int>(0)), EINVAL);
    // The rest are for features that only some kernels and processors have.
    default: return -EINVAL;
  }
}

/// It offers no barrier, as the query says and a registration finds.
Result sys_membarrier(Call& call) {
  switch (call.arg<int>(0)) {
    case MEMBARRIER_CMD_QUERY: return 0;
    case MEMBARRIER_CMD_GLOBAL:
    case MEMBARRIER_CMD_GLOBAL_EXPEDITED:
    case MEMBARRIER_CMD_PRIVATE_EXPEDITED:
    case MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE: return call.unsupported("membarrier", EINVAL);
    default: return -EINVAL;
  }
}

constexpr auto kThreadCalls = std::to_array<SystemCall>({
    {SYS_clone, sys_clone},
    {SYS_clone3, sys_clone3},
    {SYS_fork, sys_fork},
    {SYS_vfork, sys_fork},
    {SYS_wait4, always<-ECHILD>},
    {SYS_waitid, always<-ECHILD>},
    {SYS_exit, sys_exit},
    {SYS_exit_group, sys_exit_group},
    {SYS_gettid, sys_gettid},
    {SYS_set_tid_address, sys_set_tid_address},
    {SYS_arch_prctl, sys_arch_prctl},
    {SYS_rseq, always<-ENOSYS>},
    {SYS_membarrier, sys_membarrier},
});

}  // namespace

Thread& thread_named(Call& call, int id) {
  Thread* thread = id == 0 ? &call.thread() : call.process().threads.find(id);
  if (thread != nullptr) return *thread;
  if (call.in_version_1() || id < 0) throw Refusal{ESRCH};
  if (id == call.process_id()) return call.process().threads.first();
  if (probe_other_process(call, id) != -ESRCH) {
    call.unsupported(name_of_call(call.number()) + " of another process", ESRCH);
  }
  throw Refusal{ESRCH};
}

SystemCalls thread_calls() { return kThreadCalls; }

}  // namespace twinvm::process
