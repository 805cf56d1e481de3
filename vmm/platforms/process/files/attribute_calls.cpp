// A file's mode, owner, times and extended attributes.

#include <linux/limits.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/place.h"

namespace twinvm::process {
namespace {

constexpr long kFchmodat2 = 452;  // Newer than the system's headers.
constexpr int kPlaceFlags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;

using Times = std::array<timespec, 2>;
constexpr Times kNow{{{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}}};

Result change(Call& call, const Place& place, Request request) {
  const Answer answer = ask_about(call, place, std::move(request));
  if (!answer.own) return answer.reply.result;
  // Nobody else can reach the guest's own pipes and sockets, so nothing comes of such a change.
  const bool socket = answer.own->as<SocketEnd>() != nullptr ||
                      answer.own->as<SocketRef>() != nullptr ||
                      answer.own->as<TerminalEnd>() != nullptr;
  return answer.own->as<PipeEnd>() != nullptr || (socket && !call.in_version_1()) ? 0 : -EPERM;
}

Result change_mode(Call& call, const Place& place, std::size_t index) {
  return change(call, place,
                {.op = Op::change_mode, .args = {0, call.arg<mode_t>(index) & ALLPERMS}});
}

Result change_owner(Call& call, const Place& place, std::size_t index) {
  const auto user = call.arg<uid_t>(index);
  const auto group = call.arg<gid_t>(index + 1);
  return change(call, place, {.op = Op::change_owner, .args = {0, user, group}});
}

Result change_times(Call& call, const Place& place, const Times& times) {
  return change(call, place, {.op = Op::change_times, .data = copy_of(bytes_of(times))});
}

/// To utimensat and futimesat, a null path means the descriptor.
Place by_either(Call& call, int flags) {
  return call.arg(1) == 0 ? by_descriptor(call, 0) : by_directory(call, 0, flags);
}

Result sys_utimensat(Call& call) {
  return change_times(call, by_either(call, only(kPlaceFlags, call.arg<int>(3))),
                      call.arg(2) == 0 ? kNow : call.get<Times>(call.pointer(2)));
}

Times from_timevals(Call& call, std::size_t index) {
  if (call.arg(index) == 0) return kNow;
  const auto convert = [](timeval time) {
    if (time.tv_usec < 0 || time.tv_usec >= 1s / 1us) throw Refusal{EINVAL};
    return timespec{time.tv_sec, time.tv_usec * (1us / 1ns)};
  };
  const auto given = call.get<std::array<timeval, 2>>(call.pointer(index));
  return {convert(given[0]), convert(given[1])};
}

Result sys_utime(Call& call) {
  if (call.arg(1) == 0) return change_times(call, by_path(call, 0), kNow);
  const auto given = call.get<utimbuf>(call.pointer(1));
  return change_times(call, by_path(call, 0), {{{given.actime}, {given.modtime}}});
}

// Each call on extended attributes comes in three forms, which differ in the first argument.

using Naming = Place (*)(Call&);
Place of_path(Call& call) { return by_path(call, 0); }
Place of_link(Call& call) { return by_path(call, 0, AT_SYMLINK_NOFOLLOW); }
Place of_descriptor(Call& call) { return by_descriptor(call, 0); }

std::string attribute_name(Call& call) {
  return call.text(call.pointer(1), XATTR_NAME_MAX + 1, ERANGE);
}

Reply ask_attributes(Call& call, const Place& place, Request request) {
  const bool lists = request.op == Op::list_attributes;
  const Answer answer = ask_about(call, place, std::move(request));
  if (answer.own && !lists) throw Refusal{EOPNOTSUPP};
  return accepted(answer.reply);
}

/// A size of 0 only asks how much there is.
Result deliver(Call& call, const Reply& reply, std::size_t index) {
  const std::size_t size = call.arg(index + 1);
  if (size == 0) return reply.result;
  if (size < reply.data.size()) return -ERANGE;
  call.write(call.pointer(index), reply.data);
  return reply.result;
}

template <Naming Name>
Result get_attribute(Call& call) {
  const Request request{.op = Op::get_attribute, .name = attribute_name(call)};
  return deliver(call, ask_attributes(call, Name(call), request), 2);
}

template <Naming Name>
Result list_attributes(Call& call) {
  return deliver(call, ask_attributes(call, Name(call), {.op = Op::list_attributes}), 1);
}

template <Naming Name>
Result set_attribute(Call& call) {
  if (call.arg(3) > XATTR_SIZE_MAX) return -E2BIG;
  Request request{.op = Op::set_attribute,
                  .args = {0, only(XATTR_CREATE | XATTR_REPLACE, call.arg<int>(4))}};
  request.data = call.read(call.pointer(2), call.arg(3));
  request.name = attribute_name(call);
  return ask_attributes(call, Name(call), std::move(request)).result;
}

template <Naming Name>
Result remove_attribute(Call& call) {
  const Request request{.op = Op::remove_attribute, .name = attribute_name(call)};
  return ask_attributes(call, Name(call), request).result;
}

constexpr auto kAttributeCalls = std::to_array<SystemCall>({
    {SYS_chmod, [](Call& c) { return change_mode(c, of_path(c), 1); }},
    {SYS_fchmod, [](Call& c) { return change_mode(c, of_descriptor(c), 1); }},
    {SYS_fchmodat, [](Call& c) { return change_mode(c, by_directory(c, 0), 2); }},
    {kFchmodat2,
     [](Call& c) {
       return change_mode(c, by_directory(c, 0, only(kPlaceFlags, c.arg<int>(3))), 2);
     }},
    {SYS_chown, [](Call& c) { return change_owner(c, of_path(c), 1); }},
    {SYS_lchown, [](Call& c) { return change_owner(c, of_link(c), 1); }},
    {SYS_fchown, [](Call& c) { return change_owner(c, of_descriptor(c), 1); }},
    {SYS_fchownat,
     [](Call& c) {
       return change_owner(c, by_directory(c, 0, only(kPlaceFlags, c.arg<int>(4))), 2);
     }},
    {SYS_utimensat, sys_utimensat},
    {SYS_utime, sys_utime},
    {SYS_utimes, [](Call& c) { return change_times(c, of_path(c), from_timevals(c, 1)); }},
    {SYS_futimesat, [](Call& c) { return change_times(c, by_either(c, 0), from_timevals(c, 2)); }},
    {SYS_getxattr, get_attribute<of_path>},
    {SYS_lgetxattr, get_attribute<of_link>},
    {SYS_fgetxattr, get_attribute<of_descriptor>},
    {SYS_listxattr, list_attributes<of_path>},
    {SYS_llistxattr, list_attributes<of_link>},
    {SYS_flistxattr, list_attributes<of_descriptor>},
    {SYS_setxattr, set_attribute<of_path>},
    {SYS_lsetxattr, set_attribute<of_link>},
    {SYS_fsetxattr, set_attribute<of_descriptor>},
    {SYS_removexattr, remove_attribute<of_path>},
    {SYS_lremovexattr, remove_attribute<of_link>},
    {SYS_fremovexattr, remove_attribute<of_descriptor>},
});

}  // namespace

SystemCalls attribute_calls() { return kAttributeCalls; }

}  // namespace twinvm::process
