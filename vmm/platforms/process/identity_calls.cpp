// Who the process is. If TwinVM is root's, a process can become another user, and the World acts as
// that user for it. Any other change that Linux would allow stops the run.

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

using Id = std::uint32_t ProcessFacts::*;

template <auto kField>
Result get(Call& call) {
  return call.process().facts.*kField;
}

/// The real, effective and saved id of the user, or of the group.
using Ids = std::array<std::uint32_t, 3>;
enum Which { kRealId, kEffectiveId, kSavedId };
constexpr std::uint32_t kUnchanged = UINT32_MAX;

Ids ids_of(const Process& process, bool of_user) {
  const ProcessFacts& facts = process.facts;
  const SavedIds saved =
      process.saved_ids.value_or(SavedIds{facts.effective_user, facts.effective_group});
  return of_user ? Ids{facts.user, facts.effective_user, saved.user}
                 : Ids{facts.user_group, facts.effective_group, saved.group};
}

template <bool kOfUser>
Result get_all_three(Call& call) {
  const Ids ids = ids_of(call.process(), kOfUser);
  for (std::size_t i = 0; i < ids.size(); ++i) call.put(call.pointer(i), ids.at(i));
  return 0;
}

/// Returns whether the World can follow, and makes it so.
bool begin_change(Call& call) {
  Process& process = call.process();
  if (process.saved_ids) return true;
  if (call.in_version_1() || process.facts.user != 0 || process.facts.effective_user != 0 ||
      !has_capability(call, CAP_SETUID) || !has_capability(call, CAP_SETGID)) {
    return false;
  }
  process.saved_ids = {0, process.facts.effective_group};
  return true;
}

/// What setuid, setreuid and setresuid, or their like for groups, would make of the ids.
Ids wished_ids(Call& call, const Ids& old, std::size_t arguments, bool privileged) {
  const auto given = [&](Which which) {
    const auto id = call.arg<std::uint32_t>(which);
    return id != kUnchanged ? id : old.at(which);
  };
  if (arguments == 1) {
    const std::uint32_t id = given(kRealId);
    return privileged ? Ids{id, id, id} : Ids{old[kRealId], id, old[kSavedId]};
  }
  const bool saves =
      call.arg<std::uint32_t>(kRealId) != kUnchanged ||
      (call.arg<std::uint32_t>(kEffectiveId) != kUnchanged && given(kEffectiveId) != old[kRealId]);
  return {given(kRealId), given(kEffectiveId),
          arguments == 3 ? given(kSavedId)
          : saves        ? given(kEffectiveId)
                         : old[kSavedId]};
}

template <bool kOfUser, std::size_t kArguments>
Result set_ids(Call& call) {
  Process& process = call.process();
  const Ids old = ids_of(process, kOfUser);
  bool changes = false;
  for (std::size_t i = 0; i < kArguments; ++i) {
    const auto id = call.arg<std::uint32_t>(i);
    changes = changes || (id != kUnchanged && (id != old[kEffectiveId] || process.saved_ids));
  }
  if (!changes) return 0;
  if (call.in_version_1()) return refused<EPERM>(call);

  const bool privileged = has_capability(call, kOfUser ? CAP_SETUID : CAP_SETGID);
  const Ids wish = wished_ids(call, old, kArguments, privileged);
  if (!privileged &&
      !std::ranges::all_of(wish, [&](auto id) { return std::ranges::count(old, id) != 0; }))
    return -EPERM;
  if (!begin_change(call)) return refused<EPERM>(call);
  ProcessFacts& facts = process.facts;
  SavedIds& saved = process.saved_ids.value();
  (kOfUser ? std::tie(facts.user, facts.effective_user, saved.user)
           : std::tie(facts.user_group, facts.effective_group, saved.group)) = std::tuple_cat(wish);
  return 0;
}

Result sys_setgroups(Call& call) {
  ProcessFacts& facts = call.process().facts;
  const auto count = call.arg<unsigned>(0);
  if (call.in_version_1() || !has_capability(call, CAP_SETGID) || count >= facts.groups.size() ||
      !begin_change(call)) {
    return privileged<CAP_SETGID>(call);
  }
  copy_bytes(call.read(call.pointer(1), count * sizeof(gid_t)), writable_bytes_of(facts.groups));
  facts.group_count = count;
  return 0;
}

template <Id kEffective>
bool may_become(Call& call, std::uint32_t id) {
  const bool of_user = kEffective == &ProcessFacts::effective_user;
  const ProcessFacts& facts = call.process().facts;
  return id == (of_user ? facts.user : facts.user_group) ||
         has_capability(call, of_user ? CAP_SETUID : CAP_SETGID);
}

template <Id kEffective>
bool is_change(Call& call, std::uint32_t id) {
  return id != kUnchanged && id != call.process().facts.*kEffective;
}

/// Linux answers with the old id whether or not it has changed it.
template <Id kEffective>
Result set_for_files(Call& call) {
  const auto id = call.arg<std::uint32_t>(0);
  if (!call.in_version_1() && is_change<kEffective>(call, id) && may_become<kEffective>(call, id)) {
    return refused<EPERM>(call);
  }
  return get<kEffective>(call);
}

Result sys_getppid(Call& call) { return parent_of(call.process()); }

Result sys_getgroups(Call& call) {
  const ProcessFacts& facts = call.process().facts;
  if (facts.group_count == facts.groups.size()) call.unsupported("a list of so many groups", 0);
  if (call.arg<int>(0) == 0) return facts.group_count;
  if (std::cmp_less(call.arg<int>(0), facts.group_count)) return -EINVAL;
  call.write(call.pointer(1), bytes_of(facts.groups).first(facts.group_count * sizeof(gid_t)));
  return facts.group_count;
}

Bytes capabilities(Call& call) {
  const Request request{.op = Op::inquire,
                        .args = {static_cast<std::int64_t>(Inquiry::capabilities)}};
  Reply reply = call.world().call(request);
  if (reply.result < 0) throw Refusal{static_cast<int>(-reply.result)};
  if (call.process().saved_ids && call.process().facts.effective_user != 0)
    std::ranges::fill(reply.data, 0);
  return std::move(reply.data);
}

/// How much of the sets a version of the header stands for, or 0 for an unknown one.
std::size_t size_of_sets(std::uint32_t version) {
  constexpr std::size_t kHalf = sizeof(__user_cap_data_struct);
  if (version == _LINUX_CAPABILITY_VERSION_1) return kHalf;
  const bool known =
      version == _LINUX_CAPABILITY_VERSION_2 || version == _LINUX_CAPABILITY_VERSION_3;
  return known ? 2 * kHalf : 0;
}

Result sys_capset(Call& call) {
  if (call.in_version_1()) return refused<EPERM>(call);
  const std::size_t size = size_of_sets(call.get<std::uint32_t>(call.pointer(0)));
  if (size == 0) return -EINVAL;
  Bytes held = capabilities(call);
  held.resize(size);
  if (call.read(call.pointer(1), size) == held) return 0;
  // Linux would have let root keep them when it became another user.
  const Process& process = call.process();
  const auto keeps = process.options.find(PR_SET_KEEPCAPS);
  const bool kept = process.saved_ids && keeps != process.options.end() && keeps->second != 0;
  return held == Bytes(size) && !kept ? -EPERM : refused<EPERM>(call);
}

Result sys_capget(Call& call) {
  auto header = call.get<__user_cap_header_struct>(call.pointer(0));
  if (const std::size_t size = size_of_sets(header.version); size != 0 && !call.in_version_1()) {
    if (call.arg(1) == 0) return 0;
    thread_named(call, header.pid);
    const Bytes held = capabilities(call);
    call.write(call.pointer(1), ByteView{held}.first(size));
    return 0;
  }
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
    {SYS_getppid, sys_getppid},

    {SYS_getuid, get<&Facts::user>},
    {SYS_geteuid, get<&Facts::effective_user>},
    {SYS_getgid, get<&Facts::user_group>},
    {SYS_getegid, get<&Facts::effective_group>},
    {SYS_getresuid, get_all_three<true>},
    {SYS_getresgid, get_all_three<false>},
    {SYS_getgroups, sys_getgroups},
    {SYS_capget, sys_capget},
    {SYS_setuid, set_ids<true, 1>},
    {SYS_setreuid, set_ids<true, 2>},
    {SYS_setresuid, set_ids<true, 3>},
    {SYS_setgid, set_ids<false, 1>},
    {SYS_setregid, set_ids<false, 2>},
    {SYS_setresgid, set_ids<false, 3>},
    {SYS_setfsuid, set_for_files<&Facts::effective_user>},
    {SYS_setfsgid, set_for_files<&Facts::effective_group>},
    {SYS_setgroups, sys_setgroups},
    {SYS_capset, sys_capset},

});

}  // namespace

int parent_of(Process& process) {
  if (process.version == 1 || !process.is_first()) return process.facts.parent;
  const Reply reply = process.world.call(
      {.op = Op::inquire, .args = {static_cast<std::int64_t>(Inquiry::new_parent)}});
  return reply.result > 0 ? static_cast<int>(reply.result) : process.facts.parent;
}

SystemCalls identity_calls() { return kIdentityCalls; }

}  // namespace twinvm::process
