#include <fmt/format.h>
#include <sys/sem.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kLargestValue = 32767;
constexpr std::size_t kMostInSet = 32000, kMostSets = 32000, kMostOperations = 500;

SemaphoreSet& set_named(Call& call) {
  const auto found = call.tree().system_v.semaphores.find(call.arg<int>(0));
  if (found == call.tree().system_v.semaphores.end())
    throw Refusal{call.progress().waited ? EIDRM : EINVAL};
  return found->second;
}

Result sys_semget(Call& call) {
  auto& all = call.tree().system_v.semaphores;
  const auto count = call.arg<unsigned>(1);
  if (count > kMostInSet) return -EINVAL;
  if (const auto id = find_by_key(all, call.arg<key_t>(0), call.arg<int>(2))) {
    return count <= all.at(*id).values.size() ? *id : -EINVAL;
  }
  if (count == 0) return -EINVAL;
  if (all.size() == kMostSets) return -ENOSPC;
  const int id = ++call.tree().system_v.last_id;
  all[id] = {.object = make_ipc_object(call, call.arg<key_t>(0), call.arg<int>(2)),
             .values = std::vector<std::uint16_t>(count),
             .last_users = std::vector<int>(count),
             .events = call.open_files().make_id()};
  return id;
}

Result operate(Call& call, std::optional<Duration> timeout) {
  const auto count = call.arg<unsigned>(2);
  if (count == 0 || count > kMostOperations) return count == 0 ? -EINVAL : -E2BIG;
  const auto operations = load_all<sembuf>(call.read(call.pointer(1), count * sizeof(sembuf)));
  SemaphoreSet& set = set_named(call);

  std::map<std::size_t, int> after;
  for (const sembuf& each : operations) {
    if (each.sem_num >= set.values.size()) return -EFBIG;
    int& value = after.try_emplace(each.sem_num, set.values[each.sem_num]).first->second;
    value += each.sem_op;
    if (value > kLargestValue) return -ERANGE;
    if (each.sem_op == 0 ? value == 0 : value >= 0) continue;
    const Instant deadline = timeout ? call.deadline_after(*timeout) : kNever;
    if ((each.sem_flg & IPC_NOWAIT) != 0 || (timeout && call.now() >= deadline)) return -EAGAIN;
    return Wait{{deadline}, Wait::OnSignal::interrupt, {set.events}};
  }
  for (const sembuf& each : operations) {
    set.values[each.sem_num] = after.at(each.sem_num);
    set.last_users[each.sem_num] = call.process_id();
    if ((each.sem_flg & SEM_UNDO) != 0) set.undo[{call.process_id(), each.sem_num}] -= each.sem_op;
  }
  set.object.used = seconds_now(call);
  call.notify(set.events);
  return 0;
}

Result sys_semop(Call& call) { return operate(call, std::nullopt); }

Result sys_semtimedop(Call& call) {
  return operate(call,
                 call.arg(3) == 0 ? std::nullopt : std::optional{call.timeout_at(call.pointer(3))});
}

Result set_values(Call& call, SemaphoreSet& set, std::size_t first, const auto& values) {
  if (std::ranges::any_of(values, [](int value) { return value < 0 || value > kLargestValue; }))
    return -ERANGE;
  std::ranges::copy(values, set.values.begin() + static_cast<std::ptrdiff_t>(first));
  std::erase_if(set.undo,
                [&](const auto& entry) { return entry.first.second - first < values.size(); });
  set.object.changed = seconds_now(call);
  call.notify(set.events);
  return 0;
}

Result sys_semctl(Call& call) {
  SemaphoreSet& set = set_named(call);
  const auto index = [&] {
    if (call.arg<unsigned>(1) >= set.values.size()) throw Refusal{EINVAL};
    return call.arg<unsigned>(1);
  };
  switch (call.arg<int>(2)) {
    case GETVAL: return set.values[index()];
    case GETPID: return set.last_users[index()];
    case GETALL: call.write(call.pointer(3), copy_all(set.values)); return 0;
    case SETVAL: return set_values(call, set, index(), std::array{call.arg<int>(3)});
    case SETALL:
      return set_values(call, set, 0,
                        load_all<std::uint16_t>(
                            call.read(call.pointer(3), set.values.size() * sizeof(std::uint16_t))));
    case IPC_STAT:
      call.put(call.pointer(3), semid_ds{.sem_perm = set.object.access,
                                         .sem_otime = set.object.used,
                                         .sem_ctime = set.object.changed,
                                         .sem_nsems = set.values.size()});
      return 0;
    case IPC_SET:
      change_access(call, set.object, call.get<semid_ds>(call.pointer(3)).sem_perm);
      return 0;
    case IPC_RMID:
      call.notify(set.events);
      call.tree().system_v.semaphores.erase(call.arg<int>(0));
      return 0;
    default: return call.unsupported(fmt::format("semctl {}", call.arg<int>(2)), EINVAL);
  }
}

constexpr auto kSemaphoreCalls = std::to_array<SystemCall>({
    {SYS_semget, since_version_2<sys_semget>},
    {SYS_semop, since_version_2<sys_semop>},
    {SYS_semtimedop, since_version_2<sys_semtimedop>},
    {SYS_semctl, since_version_2<sys_semctl>},
});

}  // namespace

void SystemV::undo_for(Process& process) {
  for (auto& [id, set] : semaphores) {
    const auto first = set.undo.lower_bound({process.id(), 0});
    const auto last = set.undo.lower_bound({process.id() + 1, 0});
    if (first == last) continue;
    for (auto next = first; next != last; ++next) {
      std::uint16_t& value = set.values[next->first.second];
      value = std::clamp(value + next->second, 0, kLargestValue);
    }
    set.undo.erase(first, last);
    process.tree.notify(set.events);
  }
}

SystemCalls semaphore_calls() { return kSemaphoreCalls; }

}  // namespace twinvm::process
