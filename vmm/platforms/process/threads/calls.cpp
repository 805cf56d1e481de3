#include <asm/prctl.h>
#include <fmt/core.h>
#include <linux/membarrier.h>
#include <linux/sched.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/family/death.h"
#include "platforms/process/threads/futex.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

Result sys_exit_group(Call& call) {
  if (!write_back_some(call, kUserSpace)) return Yield{};
  end_by_exit(call.process(), call.arg<std::uint8_t>(0));
  return 0;
}

Result sys_exit(Call& call) {
  const auto is_other = [&](const auto& entry) {
    return !entry.second.ended && entry.first != call.thread_id();
  };
  if (std::ranges::none_of(call.process().threads.all(), is_other)) return sys_exit_group(call);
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
  call.process().scheduler.unload(call.thread());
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
    {SYS_exit, sys_exit},
    {SYS_exit_group, sys_exit_group},
    {SYS_gettid, sys_gettid},
    {SYS_set_tid_address, sys_set_tid_address},
    {SYS_arch_prctl, sys_arch_prctl},
    {SYS_rseq, always<-ENOSYS>},
    {SYS_membarrier, sys_membarrier},
});

}  // namespace

VirtualAddress segment_base(std::uint64_t address) {
  if (address >= kUserSpace.end.value) throw Refusal{EPERM};
  return VirtualAddress{address};
}

Thread& thread_named(Call& call, int id) {
  Thread* thread = id == 0 ? &call.thread() : call.tree().scheduler.find(id);
  if (thread != nullptr) return *thread;
  if (call.in_version_1() || id < 0) throw Refusal{ESRCH};
  if (Process* process = call.tree().find(id)) {
    if (!process->ended()) return process->threads.first();
  } else if (probe_other_process(call, id) != -ESRCH) {
    call.unsupported(name_of_call(call.number()) + " of a process outside", ESRCH);
  }
  throw Refusal{ESRCH};
}

Process& process_named(Call& call, int id) {
  Process* process = call.in_version_1() ? nullptr : call.tree().find(id);
  return process != nullptr ? *process : *thread_named(call, id).process;
}

SystemCalls thread_calls() { return kThreadCalls; }

}  // namespace twinvm::process
