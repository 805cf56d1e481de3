// Who the process is. The monitor's own credentials decide what the host allows, and they never
// change. So a call that would change them is refused rather than pretended.

#include <linux/capability.h>
#include <sys/syscall.h>

#include "process/families.h"
#include "process/process.h"

namespace twinvm::process {
namespace {

using Id = std::uint32_t ProcessFacts::*;

template <auto kField>
Result get(Call& call) {
  return call.process().facts.*kField;
}

/// The same for a call that takes a process id.
template <auto kField>
Result get_of_process(Call& call) {
  thread_named(call, call.arg<int>(0));
  return get<kField>(call);
}

template <Id kReal, Id kEffective>
Result get_all_three(Call& call) {
  const ProcessFacts& facts = call.process().facts;
  call.put(call.pointer(0), facts.*kReal);
  call.put(call.pointer(1), facts.*kEffective);
  call.put(call.pointer(2), facts.*kEffective);
  return 0;
}

template <Id kEffective, std::size_t kArguments>
Result set_to_same(Call& call) {
  constexpr std::uint32_t kUnchanged = UINT32_MAX;
  for (std::size_t i = 0; i < kArguments; ++i) {
    const auto id = call.arg<std::uint32_t>(i);
    if (id != kUnchanged && id != call.process().facts.*kEffective) return refused<EPERM>(call);
  }
  return 0;
}

Result sys_getgroups(Call& call) {
  const ProcessFacts& facts = call.process().facts;
  if (call.arg<int>(0) == 0) return facts.group_count;
  if (std::cmp_less(call.arg<int>(0), facts.group_count)) return -EINVAL;
  call.write(call.pointer(1), bytes_of(facts.groups).first(facts.group_count * sizeof(gid_t)));
  return facts.group_count;
}

Result sys_setpgid(Call& call) {
  thread_named(call, call.arg<int>(0));
  const int group = call.arg<int>(1) == 0 ? call.process_id() : call.arg<int>(1);
  return group == call.process().facts.group ? 0 : refused<EPERM>(call);
}

Result sys_capget(Call& call) {
  auto header = call.get<__user_cap_header_struct>(call.pointer(0));
  if (header.version != _LINUX_CAPABILITY_VERSION_3) {
    call.put<std::uint32_t>(call.pointer(0), _LINUX_CAPABILITY_VERSION_3);
    return call.arg(1) == 0 ? 0 : -EINVAL;
  }
  const std::uint32_t set = call.process().facts.effective_user == 0 ? UINT32_MAX : 0;
  const __user_cap_data_struct half{.effective = set, .permitted = set};
  put_if_wanted(call, 1, std::array{half, half});
  return 0;
}

using Facts = ProcessFacts;

constexpr auto kIdentityCalls = std::to_array<SystemCall>({
    {SYS_getpid, get<&Facts::id>},
    {SYS_getppid, get<&Facts::parent>},
    {SYS_getpgrp, get<&Facts::group>},
    {SYS_getpgid, get_of_process<&Facts::group>},
    {SYS_getsid, get_of_process<&Facts::session>},
    {SYS_getuid, get<&Facts::user>},
    {SYS_geteuid, get<&Facts::effective_user>},
    {SYS_getgid, get<&Facts::user_group>},
    {SYS_getegid, get<&Facts::effective_group>},
    {SYS_getresuid, get_all_three<&Facts::user, &Facts::effective_user>},
    {SYS_getresgid, get_all_three<&Facts::user_group, &Facts::effective_group>},
    {SYS_getgroups, sys_getgroups},
    {SYS_capget, sys_capget},
    {SYS_setuid, set_to_same<&Facts::effective_user, 1>},
    {SYS_setreuid, set_to_same<&Facts::effective_user, 2>},
    {SYS_setresuid, set_to_same<&Facts::effective_user, 3>},
    {SYS_setgid, set_to_same<&Facts::effective_group, 1>},
    {SYS_setregid, set_to_same<&Facts::effective_group, 2>},
    {SYS_setresgid, set_to_same<&Facts::effective_group, 3>},
    {SYS_setfsuid, get<&Facts::effective_user>},
    {SYS_setfsgid, get<&Facts::effective_group>},
    {SYS_setgroups, refused<EPERM>},
    {SYS_capset, refused<EPERM>},
    {SYS_setpgid, sys_setpgid},
    {SYS_setsid, refused<EPERM>},
});

}  // namespace

SystemCalls identity_calls() { return kIdentityCalls; }

}  // namespace twinvm::process
