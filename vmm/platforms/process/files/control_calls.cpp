// fcntl and flock.

#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <bit>
#include <climits>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/seals.h"
#include "platforms/process/sockets/input_signal.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kSettableFlags = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME;
constexpr std::size_t kLargestPipe = 1 * kMiB;

Result duplicate_from(Call& call, int fd, bool close_on_exec) {
  const int lowest = call.arg<int>(2);
  if (lowest < 0 || std::cmp_greater_equal(lowest, call.descriptor_limit())) return -EINVAL;
  Files& files = call.files();
  return files.duplicate(files.unused(call.descriptor_limit(), lowest), fd, close_on_exec);
}

void change_other_flags(Call& call, Description& description, int flags) {
  if (const auto* socket = description.as<SocketRef>()) {
    set_input_signal(call, call.tree().sockets.at(socket->socket), (flags & O_ASYNC) != 0);
    description.flags = (description.flags & ~O_ASYNC) | (flags & O_ASYNC);
  }
  const int changed = flags ^ description.flags;
  const auto* file = description.as<WorldFile>();
  if (file == nullptr || !file->is_storage()) {
    if ((changed & flags & O_ASYNC) != 0) call.unsupported("O_ASYNC", 0);
    if ((changed & flags & O_DIRECT) == 0) return;
    if (description.as<PipeEnd>() != nullptr || (file != nullptr && S_ISFIFO(file->type))) {
      call.unsupported("a pipe for packets", EINVAL);
    }
    throw Refusal{EINVAL};
  }
  if ((changed & (O_DIRECT | O_NOATIME)) == 0) return;
  const Reply reply =
      call.world().call({.op = Op::control_file, .handle = file->handle, .args = {F_SETFL, flags}});
  // To the overlay's files neither flag makes a difference.
  if (reply.result != -EROFS) accepted(reply.result);
}

/// What a lock is taken on.
Handle lockable(Call& call) {
  if (opened(call, call.arg<int>(0)).as<WorldFile>() == nullptr) {
    call.unsupported("a lock on something that is no file", EINVAL);
  }
  return opened_as<WorldFile>(call, call.arg<int>(0)).handle;
}

Result test_lock(Call& call, int command) {
  call.write(call.pointer(2), accepted(lock_on_host(call, lockable(call), command)).data);
  return 0;
}

Result await_lock(Call& call, int command) {
  const std::int64_t result = lock_on_host(call, lockable(call), command).result;
  if (result == -EAGAIN || result == -EACCES) return try_again_soon(call);
  return result;
}

Result pipe_size(Call& call, const Description& description, bool set) {
  const auto* end = description.as<PipeEnd>();
  if (end == nullptr) {
    const auto* file = description.as<WorldFile>();
    if (file == nullptr || !S_ISFIFO(file->type)) return -EBADF;
    if (!call.in_version_1()) {
      const Reply reply =
          call.world().call({.op = Op::control_file,
                             .handle = file->handle,
                             .args = {call.arg<int>(1), set ? call.arg<int>(2) : 0}});
      if (reply.result != -EROFS) return reply.result;
    }
    return set ? -EPERM : static_cast<std::int64_t>(Pipe{}.capacity);
  }
  Pipe& pipe = call.open_files().pipe(*end);
  if (set) {
    const std::size_t size = std::bit_ceil(std::max<std::size_t>(call.arg<unsigned>(2), kPageSize));
    if (size > kLargestPipe) return -EPERM;
    if (size < pipe.contents.size()) return -EBUSY;
    pipe.capacity = size;
    call.notify(end->pipe);
  }
  return static_cast<std::int64_t>(pipe.capacity);
}

/// Only sockets can have O_ASYNC, without which the owner does not matter.
int* place_of_owner(Call& call) {
  const auto* ref = opened(call, call.arg<int>(0)).as<SocketRef>();
  return ref != nullptr ? &call.tree().sockets.at(ref->socket).owner : nullptr;
}

Result set_owner(Call& call, int owner) {
  if (owner == INT_MIN) return -EINVAL;
  if (int* place = place_of_owner(call)) {
    *place = owner > 0 ? process_named(call, owner).id() : owner;
  }
  return 0;
}

f_owner_ex owner_of(Call& call) {
  const int* owner = place_of_owner(call);
  if (owner == nullptr || *owner == 0) return {};
  return {*owner < 0 ? F_OWNER_PGRP : F_OWNER_PID, std::abs(*owner)};
}

Result serve_other_command(Call& call, int command) {
  if (call.in_version_1())
    return call.noted_as_unsupported(fmt::format("fcntl {}", command), EINVAL);
  switch (command) {
    case F_SETOWN: return set_owner(call, call.arg<int>(2));
    case F_GETOWN: return place_of_owner(call) != nullptr ? *place_of_owner(call) : 0;
    case F_GETSIG: return 0;
    case F_GETLEASE: return F_UNLCK;
    case F_GETOWN_EX: call.put(call.pointer(2), owner_of(call)); return 0;
    case F_SETOWN_EX: return call.unsupported("fcntl F_SETOWN_EX", EINVAL);
    case F_SETSIG: return call.unsupported("fcntl F_SETSIG", EINVAL);
    case F_SETLEASE: return call.unsupported("fcntl F_SETLEASE", EINVAL);
    case F_NOTIFY: return call.unsupported("fcntl F_NOTIFY", EINVAL);
    case F_ADD_SEALS:
    case F_GET_SEALS: return serve_seals(call, command);
    // The rest are hints, recent, or for few file systems.
    default: return -EINVAL;
  }
}

Result sys_fcntl(Call& call) {
  const int fd = call.arg<int>(0);
  const int command = call.arg<int>(1);
  Files::Descriptor& descriptor = call.files().descriptor(fd);
  switch (command) {
    case F_DUPFD: return duplicate_from(call, fd, false);
    case F_DUPFD_CLOEXEC: return duplicate_from(call, fd, true);
    case F_GETFD: return descriptor.close_on_exec ? FD_CLOEXEC : 0;
    case F_SETFD: descriptor.close_on_exec = (call.arg(2) & FD_CLOEXEC) != 0; return 0;
    case F_GETFL: return call.files().at(fd).flags;
    case F_SETFL: return set_flags(call, opened(call, fd), call.arg<int>(2));
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW: return call.tree().locks.serve(call, lockable(call), command);
    case F_OFD_GETLK: return test_lock(call, command);
    case F_OFD_SETLK: return lock_on_host(call, lockable(call), command).result;
    case F_OFD_SETLKW: return await_lock(call, F_OFD_SETLK);
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ: return pipe_size(call, opened(call, fd), command == F_SETPIPE_SZ);
    default: return serve_other_command(call, command);
  }
}

Result sys_flock(Call& call) {
  const int operation = call.arg<int>(1);
  const Handle handle = lockable(call);
  const Reply reply =
      call.world().call({.op = Op::lock_file, .handle = handle, .args = {operation}});
  if (reply.result == -EAGAIN && (operation & LOCK_NB) == 0) return try_again_soon(call);
  return reply.result;
}

constexpr auto kControlCalls = std::to_array<SystemCall>({
    {SYS_fcntl, sys_fcntl},
    {SYS_flock, sys_flock},
});

}  // namespace

/// O_NONBLOCK stays in the platform: on the host it would affect whoever shares the description.
Result set_flags(Call& call, Description& description, int flags) {
  const auto* file = description.as<WorldFile>();
  if (!call.in_version_1()) change_other_flags(call, description, flags);
  if (file != nullptr && file->is_storage() && ((flags ^ description.flags) & O_APPEND) != 0) {
    accepted(call.world().call(
        {.op = Op::set_append, .handle = file->handle, .args = {(flags & O_APPEND) != 0 ? 1 : 0}}));
  }
  description.flags = (description.flags & ~kSettableFlags) | (flags & kSettableFlags);
  return 0;
}

SystemCalls control_calls() { return kControlCalls; }

}  // namespace twinvm::process
