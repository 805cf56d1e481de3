// What a process can learn about the system, and its limits and settings.

#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <climits>

#include "process/families.h"
#include "process/loader/loader.h"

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
  info.totalram = call.process().memory.tables().frames().limit() / info.mem_unit;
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
Result exchange_limit(Call& call, unsigned resource, VirtualAddress wish, VirtualAddress old) {
  Process& process = call.process();
  if (resource >= process.facts.limits.size()) return -EINVAL;
  rlimit& limit = process.facts.limits.at(resource);
  const rlimit before = limit;
  if (wish.value != 0) {
    const auto after = call.get<rlimit>(wish);
    if (after.rlim_cur > after.rlim_max) return -EINVAL;
    if (after.rlim_max > before.rlim_max && process.facts.effective_user != 0) return -EPERM;
    limit = after;
    if (resource == RLIMIT_STACK) grow_stack(process);
  }
  if (old.value != 0) call.put(old, before);
  return 0;
}

Result sys_getrlimit(Call& call) {
  return exchange_limit(call, call.arg<unsigned>(0), {}, call.pointer(1));
}

Result sys_setrlimit(Call& call) {
  return exchange_limit(call, call.arg<unsigned>(0), call.pointer(1), {});
}

Result sys_prlimit64(Call& call) {
  thread_named(call, call.arg<int>(0));
  return exchange_limit(call, call.arg<unsigned>(1), call.pointer(2), call.pointer(3));
}

Result sys_getpriority(Call& call) { return PRIO_MAX - call.process().facts.niceness; }

Result sys_setpriority(Call& call) {
  thread_named(call, call.arg<int>(1));
  ProcessFacts& facts = call.process().facts;
  const int wish = std::clamp(call.arg<int>(2), PRIO_MIN, PRIO_MAX - 1);
  if (wish < facts.niceness && facts.effective_user != 0) return -EACCES;
  facts.niceness = wish;
  return 0;
}

Result sys_personality(Call& call) {
  std::uint16_t& personality = call.process().facts.personality;
  if (call.arg<int>(0) == -1) return personality;
  return std::exchange(personality, call.arg<std::uint16_t>(0));
}

/// A setting of prctl that changes nothing here.
struct Option {
  int set;
  int get;
  std::uint64_t initial;
  bool through_pointer;
};

constexpr auto kOptions = std::to_array<Option>({
    {PR_SET_PDEATHSIG, PR_GET_PDEATHSIG, 0, true},
    {PR_SET_CHILD_SUBREAPER, PR_GET_CHILD_SUBREAPER, 0, true},
    {PR_SET_DUMPABLE, PR_GET_DUMPABLE, 1, false},
    {PR_SET_KEEPCAPS, PR_GET_KEEPCAPS, 0, false},
    {PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS, 0, false},
    {PR_SET_THP_DISABLE, PR_GET_THP_DISABLE, 0, false},
    {PR_SET_TIMERSLACK, PR_GET_TIMERSLACK, 50'000, false},
});

Result exchange_option(Call& call, const Option& option) {
  auto& value = call.process().options.try_emplace(option.set, option.initial).first->second;
  if (call.arg<int>(0) == option.set) {
    value = call.arg(1);
  } else if (option.through_pointer) {
    call.put(call.pointer(1), static_cast<int>(value));
  } else {
    return static_cast<std::int64_t>(value);
  }
  return 0;
}

Result sys_prctl(Call& call) {
  const auto request = call.arg<int>(0);
  for (const Option& option : kOptions) {
    if (request == option.set || request == option.get) return exchange_option(call, option);
  }
  std::string& name = call.thread().name;
  switch (request) {
    case PR_SET_NAME:
      name.clear();
      while (name.size() < kLongestThreadName) {
        const auto letter = call.get<char>(call.pointer(1) + name.size());
        if (letter == '\0') break;
        name += letter;
      }
      return 0;
    case PR_GET_NAME: {
      std::array<char, kLongestThreadName + 1> padded{};
      name.copy(padded.data(), kLongestThreadName);
      call.put(call.pointer(1), padded);
      return 0;
    }
    case PR_SET_SECCOMP: return call.noted_as_unsupported("seccomp", EINVAL);
    default: return -EINVAL;
  }
}

constexpr auto kSystemCalls = std::to_array<SystemCall>({
    {SYS_uname, sys_uname},
    {SYS_sysinfo, sys_sysinfo},
    {SYS_getrandom, sys_getrandom},
    {SYS_getrlimit, sys_getrlimit},
    {SYS_setrlimit, sys_setrlimit},
    {SYS_prlimit64, sys_prlimit64},
    {SYS_getpriority, sys_getpriority},
    {SYS_setpriority, sys_setpriority},
    {SYS_personality, sys_personality},
    {SYS_prctl, sys_prctl},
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
