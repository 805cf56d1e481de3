// Waiting for children, and descriptors of processes.

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "platforms/process/families.h"
#include "platforms/process/family/death.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kKindsOfChild = __WALL | __WCLONE | __WNOTHREAD;

struct Wanted {
  idtype_t kind = P_ALL;
  int id = 0;
  int options = 0;

  bool includes(const Process& child) const {
    const bool is_clone = child.life.exit_signal != SIGCHLD;
    return (kind == P_ALL || id == (kind == P_PGID ? child.facts.group : child.id())) &&
           ((options & __WALL) != 0 || is_clone == ((options & __WCLONE) != 0));
  }

  std::optional<int> status_of(const Process& child) const {
    const Life& life = child.life;
    if (life.zombie) return (options & WEXITED) != 0 ? life.status : std::nullopt;
    if (!life.change || life.status) return std::nullopt;
    return (options & (WIFSTOPPED(*life.change) ? WSTOPPED : WCONTINUED)) != 0 ? life.change
                                                                               : std::nullopt;
  }
};

/// `report` is given the child and its status, and returns the call's result.
Result await_child(Call& call, Wanted wanted, std::size_t usage_argument, auto&& report) {
  Process& parent = call.process();
  if (wanted.kind == P_PGID && wanted.id == 0) wanted.id = parent.facts.group;
  const std::set<int>& all = parent.life.children;
  const auto [first, last] =
      wanted.kind == P_PID ? all.equal_range(wanted.id) : std::pair{all.begin(), all.end()};
  bool any = false;
  for (auto next = first; next != last; ++next) {
    Process& child = *call.tree().find(*next);
    if (!wanted.includes(child)) continue;
    any = true;
    const std::optional<int> status = wanted.status_of(child);
    if (!status) continue;

    const Duration time = child.life.time + child.life.children_time;
    put_if_wanted(call, usage_argument, rusage{.ru_utime = to_timeval(time)});
    const std::int64_t result = report(child, *status);
    if ((wanted.options & WNOWAIT) != 0) return result;
    child.life.change.reset();
    if (!child.life.zombie) return result;
    parent.life.children_time += time;
    reap(child);
    return result;
  }
  if (!any) return -ECHILD;
  return (wanted.options & WNOHANG) != 0 ? Result{0} : Wait{.objects = {parent.life.events}};
}

Result sys_wait4(Call& call) {
  if (call.in_version_1()) return -ECHILD;
  const int id = call.arg<int>(0);
  if (id == INT_MIN) return -ESRCH;
  const Wanted wanted{
      id > 0     ? P_PID
      : id == -1 ? P_ALL
                 : P_PGID,
      std::abs(id),
      only(WNOHANG | WUNTRACED | WCONTINUED | kKindsOfChild, call.arg<int>(2)) | WEXITED};
  return await_child(call, wanted, 3, [&](const Process& child, int status) {
    put_if_wanted(call, 1, status);
    return child.id();
  });
}

Result sys_waitid(Call& call) {
  constexpr int kChanges = WEXITED | WSTOPPED | WCONTINUED;
  if (call.in_version_1()) return -ECHILD;
  Wanted wanted{call.arg<idtype_t>(0), call.arg<int>(1),
                only(kChanges | WNOHANG | WNOWAIT | kKindsOfChild, call.arg<int>(3))};
  if ((wanted.options & kChanges) == 0 || call.arg<unsigned>(0) > P_PIDFD ||
      (wanted.kind != P_ALL && wanted.id < (wanted.kind == P_PID ? 1 : 0))) {
    return -EINVAL;
  }
  bool blocks = true;
  if (wanted.kind == P_PIDFD) {
    const Process* child = opened_as<ProcessHandle>(call, wanted.id, EBADF).find(call.tree());
    if (child == nullptr) return -ECHILD;
    blocks = opened(call, wanted.id).blocks();
    wanted = {P_PID, child->id(), wanted.options};
  }
  put_if_wanted(call, 2, Signal{0, 0}.info);
  const Result result = await_child(call, wanted, 4, [&](const Process& child, int status) {
    put_if_wanted(call, 2, news_of(child, status).info);
    return 0;
  });
  return blocks || !std::holds_alternative<Wait>(result) ? result : -EAGAIN;
}

Result sys_pidfd_open(Call& call) {
  const int flags = only(O_NONBLOCK, call.arg<int>(1));
  const int id = call.arg<int>(0);
  if (id <= 0) return -EINVAL;
  if (const Process* process = call.tree().find(id)) {
    return install(call, ProcessHandle::of(*process), O_RDWR | O_CLOEXEC | flags);
  }
  if (call.tree().scheduler.find(id) != nullptr) return -EINVAL;
  // Programs are used to kernels that lack the call.
  return probe_other_process(call, id) == -ESRCH ? -ESRCH : -ENOSYS;
}

constexpr auto kWaitCalls = std::to_array<SystemCall>({
    {SYS_wait4, sys_wait4},
    {SYS_waitid, sys_waitid},
    {SYS_pidfd_open, since_version_2<sys_pidfd_open>},
    {SYS_pidfd_getfd, since_version_2<always<-ENOSYS>>},
});

}  // namespace

ProcessHandle ProcessHandle::of(const Process& process) {
  return {process.id(), process.life.events};
}

Process* ProcessHandle::find(const ProcessTree& tree) const {
  Process* process = tree.find(id);
  return process != nullptr && process->life.events == events ? process : nullptr;
}

SystemCalls wait_calls() { return kWaitCalls; }

}  // namespace twinvm::process
