#include "platforms/process/files/locks.h"

#include "platforms/process/files/calls.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

using RangeLock = world::Locks::Lock;

struct flock describe_lock(const RangeLock& lock, short type) {
  // Its padding goes into a request.
  struct flock described;
  std::ranges::fill(writable_bytes_of(described), 0);
  described.l_type = type;
  described.l_start = lock.start;
  described.l_len = lock.end == INT64_MAX ? 0 : lock.end - lock.start;
  described.l_pid = static_cast<pid_t>(lock.owner);
  return described;
}

RangeLock measure(Call& call, Handle handle, const struct flock& given) {
  std::int64_t whence = 0;
  if (given.l_whence == SEEK_CUR) {
    whence = accepted(
        call.world().call({.op = Op::seek, .handle = handle, .args = {0, SEEK_CUR}}).result);
  } else if (given.l_whence == SEEK_END) {
    whence = load<struct stat>(accepted(call.world().call({.op = Op::stat, .handle = handle})).data)
                 .st_size;
  } else if (given.l_whence != SEEK_SET) {
    throw Refusal{EINVAL};
  }
  RangeLock lock{static_cast<std::uintptr_t>(call.process_id()), given.l_type == F_WRLCK};
  if (const int error = world::Locks::measure(lock, given, whence)) throw Refusal{error};
  return lock;
}

}  // namespace

Reply lock_on_host(Call& call, Handle handle, int command) {
  return call.world().call({.op = Op::lock_range,
                            .handle = handle,
                            .args = {command},
                            .data = call.read(call.pointer(2), sizeof(struct flock))});
}

Result RecordLocks::serve(Call& call, Handle handle, int command) {
  const auto given = call.get<struct flock>(call.pointer(2));
  const std::optional<FileId> file =
      call.in_version_1() ? std::nullopt : identify(call.world(), handle);
  const Lock wanted = file ? measure(call, handle, given) : Lock{};
  waiting_for_.erase(call.thread_id());

  if (file && files_.contains(*file)) {
    if (given.l_type == F_UNLCK && command != F_GETLK)
      return unlock(call.tree(), handle, *file, wanted);
    if (const std::optional<Lock> obstacle = files_.at(*file).conflict(wanted)) {
      if (command != F_GETLK) return command == F_SETLK ? -EAGAIN : await(call, *obstacle);
      call.put(call.pointer(2), describe_lock(*obstacle, obstacle->exclusive ? F_WRLCK : F_RDLCK));
      return 0;
    }
  }

  const Reply reply = lock_on_host(call, handle, command == F_GETLK ? F_GETLK : F_SETLK);
  if (command == F_SETLKW && (reply.result == -EAGAIN || reply.result == -EACCES))
    return try_again_soon(call);
  accepted(reply.result);
  if (command == F_GETLK) {
    call.write(call.pointer(2), reply.data);
  } else if (file && given.l_type != F_UNLCK) {
    files_[*file].take(wanted);
    if (!wanted.exclusive) call.notify(released_);
  }
  return 0;
}

Result RecordLocks::await(Call& call, const Lock& obstacle) {
  ProcessTree& tree = call.tree();
  std::erase_if(waiting_for_, [&](const auto& entry) {
    const Thread* thread = tree.scheduler.find(entry.first);
    return thread == nullptr || !thread->wait ||
           std::ranges::count(thread->wait->objects, released_) == 0;
  });
  auto holder = static_cast<int>(obstacle.owner);
  for (std::size_t steps = 0; steps < waiting_for_.size() && holder != call.process_id(); ++steps) {
    const auto next = std::ranges::find(waiting_for_, holder, [&](const auto& entry) {
      return tree.scheduler.find(entry.first)->process->id();
    });
    if (next != waiting_for_.end()) holder = next->second;
  }
  if (holder == call.process_id()) return -EDEADLK;
  waiting_for_[call.thread_id()] = static_cast<int>(obstacle.owner);
  if (released_ == 0) released_ = tree.open_files.make_id();
  return Wait{.objects = {released_}};
}

/// The host keeps whatever part of the range another process holds.
std::int64_t RecordLocks::unlock(ProcessTree& tree, Handle handle, FileId file, const Lock& range) {
  world::Locks& locks = files_.at(file);
  locks.release(range);
  world::Locks free;
  free.take(range);
  for (const Lock& held : locks.held()) free.release({range.owner, false, held.start, held.end});
  if (locks.held().empty()) files_.erase(file);
  tree.notify(released_);

  std::int64_t result = 0;
  for (const Lock& part : free.held()) {
    const Request request{.op = Op::lock_range,
                          .handle = handle,
                          .args = {F_SETLK},
                          .data = copy_of(bytes_of(describe_lock(part, F_UNLCK)))};
    result = std::min(result, tree.world.call(request).result);
  }
  return result;
}

bool RecordLocks::leave(Process& process, Handle handle) {
  const std::optional<FileId> file =
      files_.empty() ? std::nullopt : identify(process.world, handle);
  // TwinVM may have been started with locks, which are the first process's.
  if (!file || !files_.contains(*file)) return process.is_first();
  const auto owner = static_cast<std::uintptr_t>(process.id());
  const std::vector<Lock>& held = files_.at(*file).held();
  const auto own = std::ranges::count(held, owner, &Lock::owner);
  if (own == std::ssize(held)) {
    files_.erase(*file);
    process.tree.notify(released_);
    return true;
  }
  if (own != 0) unlock(process.tree, handle, *file, {owner});
  return false;
}

}  // namespace twinvm::process
