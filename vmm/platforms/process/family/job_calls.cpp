// Process groups and sessions.

#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

template <auto kField, Inquiry kOfOthers>
Result membership(Call& call) {
  const int id = call.arg<int>(0);
  if (id <= 0 || call.in_version_1() || call.tree().find(id) != nullptr ||
      call.tree().scheduler.find(id) != nullptr) {
    return process_named(call, id).facts.*kField;
  }
  return call.world()
      .call({.op = Op::inquire, .args = {static_cast<std::int64_t>(kOfOthers), id}})
      .result;
}

Result sys_setpgid(Call& call) {
  const Process& caller = call.process();
  Process& target = process_named(call, call.arg<int>(0));
  const int group = call.arg<int>(1) == 0 ? target.id() : call.arg<int>(1);
  if (call.in_version_1()) return group == caller.facts.group ? 0 : refused<EPERM>(call);
  if (group < 0) return -EINVAL;
  if (&target != &caller) {
    if (!caller.life.children.contains(target.id())) return -ESRCH;
    if (target.facts.session != caller.facts.session) return -EPERM;
    if (target.life.has_executed) return -EACCES;
  }
  if (target.facts.session == target.id()) return -EPERM;
  if (group != target.id() && session_of_group(call.tree(), group) != caller.facts.session)
    return -EPERM;
  target.facts.group = group;
  return 0;
}

Result sys_setsid(Call& call) {
  if (call.in_version_1()) return refused<EPERM>(call);
  Process& process = call.process();
  if (session_of_group(call.tree(), process.id())) return -EPERM;
  process.life.terminal = 0;
  return process.facts.session = process.facts.group = process.id();
}

constexpr auto kJobCalls = std::to_array<SystemCall>({
    {SYS_getpgrp, [](Call& c) -> Result { return c.process().facts.group; }},
    {SYS_getpgid, membership<&ProcessFacts::group, Inquiry::group>},
    {SYS_getsid, membership<&ProcessFacts::session, Inquiry::session>},
    {SYS_setpgid, sys_setpgid},
    {SYS_setsid, sys_setsid},
});

}  // namespace

SystemCalls job_calls() { return kJobCalls; }

}  // namespace twinvm::process
