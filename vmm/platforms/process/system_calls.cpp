// What a process can learn about the system, and its limits.

#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <climits>

#include "platforms/process/families.h"
#include "platforms/process/loader/loader.h"

namespace twinvm::process {
namespace {

Result sys_uname(Call& call) {
  call.put(call.pointer(0), call.process().facts.system);
  return 0;
}

Result sys_sysinfo(Call& call) {
  Reply reply = call.world().call({.op = Op::system_load});
  if (reply.result < 0) return reply.result;
  auto info = load<struct sysinfo>(reply.data);
  info.totalram = call.process().tree.memory.frames.limit() / info.mem_unit;
  info.freeram = std::min(info.freeram, info.totalram);
  call.put(call.pointer(0), info);
  return 0;
}

Result sys_getrandom(Call& call) {
  if ((call.arg<unsigned>(2) & ~(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE)) != 0) return -EINVAL;
  const std::uint64_t size = std::min<std::uint64_t>(call.arg(1), round_down(INT_MAX, kPageSize));
  std::uint64_t& done = call.progress().done;
  const auto piece = static_cast<std::int64_t>(std::min(size - done, kLargestTransfer));
  const Reply reply = call.world().call({.op = Op::random, .args = {piece}});
  if (reply.result < 0) throw Refusal{static_cast<int>(-reply.result)};
  call.write(call.pointer(0) + done, reply.data);
  done += reply.data.size();
  return done < size ? Result{Yield{}} : static_cast<std::int64_t>(done);
}

/// Sets a limit and stores the old one, each unless its pointer is null.
Result exchange_limit(Call& call, Process& process, unsigned resource, VirtualAddress wish,
                      VirtualAddress old) {
  if (resource >= process.facts.limits.size()) return -EINVAL;
  rlimit& limit = process.facts.limits.at(resource);
  const rlimit before = limit;
  if (wish.value != 0) {
    const auto after = call.get<rlimit>(wish);
    if (after.rlim_cur > after.rlim_max) return -EINVAL;
    if (after.rlim_max > before.rlim_max && call.process().facts.effective_user != 0) return -EPERM;
    limit = after;
    if (resource == RLIMIT_STACK) grow_stack(process);
    if (resource == RLIMIT_CPU && !call.in_version_1()) limit_processor_time(process, after);
  }
  if (old.value != 0) call.put(old, before);
  return 0;
}

Result sys_getrlimit(Call& call) {
  return exchange_limit(call, call.process(), call.arg<unsigned>(0), {}, call.pointer(1));
}

Result sys_setrlimit(Call& call) {
  return exchange_limit(call, call.process(), call.arg<unsigned>(0), call.pointer(1), {});
}

Result sys_prlimit64(Call& call) {
  Process& process = *thread_named(call, call.arg<int>(0)).process;
  return exchange_limit(call, process, call.arg<unsigned>(1), call.pointer(2), call.pointer(3));
}

constexpr auto kSystemCalls = std::to_array<SystemCall>({
    {SYS_uname, sys_uname},
    {SYS_sysinfo, sys_sysinfo},
    {SYS_getrandom, sys_getrandom},
    {SYS_getrlimit, sys_getrlimit},
    {SYS_setrlimit, sys_setrlimit},
    {SYS_prlimit64, sys_prlimit64},
    // Programs try these, and are used to kernels that lack them.
    {SYS_io_uring_setup, always<-ENOSYS>},
    {SYS_pkey_alloc, always<-ENOSPC>},
    {SYS_get_mempolicy, always<-ENOSYS>},
    {SYS_set_mempolicy, always<-ENOSYS>},
    {SYS_mbind, always<-ENOSYS>},
    {SYS_landlock_create_ruleset, always<-ENOSYS>},
});

}  // namespace

SystemCalls system_calls() { return kSystemCalls; }

}  // namespace twinvm::process
