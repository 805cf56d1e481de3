// inotify, which is the host's.

#include <sys/inotify.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/place.h"

namespace twinvm::process {
namespace {

Result make_notifier(Call& call, int flags) {
  if (call.in_version_1()) return refused<ENOSYS>(call);
  only(IN_CLOEXEC | IN_NONBLOCK, flags);
  call.files().unused(call.descriptor_limit());
  const std::int64_t handle = call.world().call({.op = Op::make_notifier}).result;
  if (handle == -EROFS) return call.unsupported("inotify under an overlay", ENOSYS);
  return install(call, WorldFile{Handle{accepted(handle)}}, O_RDONLY | flags);
}

Result sys_inotify_add_watch(Call& call) {
  const auto mask = call.arg<std::uint32_t>(2);
  const Request request{.op = Op::add_watch,
                        .args = {0, mask & ~IN_DONT_FOLLOW},
                        .new_handle = opened_as<WorldFile>(call, call.arg<int>(0)).handle};
  const Answer answer = ask_about(
      call, by_path(call, 1, (mask & IN_DONT_FOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0), request);
  return answer.own ? call.unsupported("inotify on something that is no file", EINVAL)
                    : answer.reply.result;
}

Result sys_inotify_rm_watch(Call& call) {
  const Handle notifier = opened_as<WorldFile>(call, call.arg<int>(0)).handle;
  return call.world()
      .call({.op = Op::remove_watch, .handle = notifier, .args = {call.arg<int>(1)}})
      .result;
}

constexpr auto kNotificationCalls = std::to_array<SystemCall>({
    {SYS_inotify_init, [](Call& c) { return make_notifier(c, 0); }},
    {SYS_inotify_init1, [](Call& c) { return make_notifier(c, c.arg<int>(0)); }},
    {SYS_inotify_add_watch, since_version_2<sys_inotify_add_watch>},
    {SYS_inotify_rm_watch, since_version_2<sys_inotify_rm_watch>},
});

}  // namespace

SystemCalls notification_calls() { return kNotificationCalls; }

}  // namespace twinvm::process
