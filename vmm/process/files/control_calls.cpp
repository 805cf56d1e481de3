// fcntl, flock and ioctl.

#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <bit>

#include "process/files/calls.h"
#include "world/ioctls.h"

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

/// O_NONBLOCK stays in the platform: on the host it would affect whoever shares the description.
Result set_flags(Call& call, Description& description, int flags) {
  const auto* file = description.as<WorldFile>();
  if (file != nullptr && file->is_storage() && ((flags ^ description.flags) & O_APPEND) != 0) {
    accepted(call.world().call(
        {.op = Op::set_append, .handle = file->handle, .args = {(flags & O_APPEND) != 0 ? 1 : 0}}));
  }
  description.flags = (description.flags & ~kSettableFlags) | (flags & kSettableFlags);
  return 0;
}

Reply lock_range(Call& call, int command) {
  return call.world().call({.op = Op::lock_range,
                            .handle = opened_as<WorldFile>(call, call.arg<int>(0)).handle,
                            .args = {command},
                            .data = call.read(call.pointer(2), sizeof(struct flock))});
}

Result test_lock(Call& call, int command) {
  call.write(call.pointer(2), accepted(lock_range(call, command)).data);
  return 0;
}

Result await_lock(Call& call, int command) {
  const std::int64_t result = lock_range(call, command).result;
  if (result == -EAGAIN || result == -EACCES) return try_again_soon(call);
  return result;
}

Result pipe_size(Call& call, const Description& description, bool set) {
  const auto* end = description.as<PipeEnd>();
  if (end == nullptr) {
    // A pipe of the host's is shared, so it keeps its size.
    const auto* file = description.as<WorldFile>();
    if (file == nullptr || !S_ISFIFO(file->type)) return -EBADF;
    return set ? -EPERM : static_cast<std::int64_t>(Pipe{}.capacity);
  }
  Pipe& pipe = call.files().pipe(*end);
  if (set) {
    const std::size_t size = std::bit_ceil(std::max<std::size_t>(call.arg<unsigned>(2), kPageSize));
    if (size > kLargestPipe) return -EPERM;
    if (size < pipe.contents.size()) return -EBUSY;
    pipe.capacity = size;
    call.retry_waiting_calls();
  }
  return static_cast<std::int64_t>(pipe.capacity);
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
    case F_OFD_GETLK: return test_lock(call, command);
    case F_SETLK:
    case F_OFD_SETLK: return lock_range(call, command).result;
    case F_SETLKW: return await_lock(call, F_SETLK);
    case F_OFD_SETLKW: return await_lock(call, F_OFD_SETLK);
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ: return pipe_size(call, opened(call, fd), command == F_SETPIPE_SZ);
    default: return call.noted_as_unsupported(fmt::format("fcntl {}", command), EINVAL);
  }
}

Result sys_flock(Call& call) {
  const int operation = call.arg<int>(1);
  const Handle handle = opened_as<WorldFile>(call, call.arg<int>(0)).handle;
  const Reply reply =
      call.world().call({.op = Op::lock_file, .handle = handle, .args = {operation}});
  if (reply.result == -EAGAIN && (operation & LOCK_NB) == 0) return try_again_soon(call);
  return reply.result;
}

Result forward_ioctl(Call& call, Handle handle, const world::Ioctl& ioctl) {
  using enum world::Ioctl::Kind;
  Request request{.op = ioctl.kind == inspects ? Op::inspect : Op::control,
                  .handle = handle,
                  .args = {ioctl.number}};
  if (ioctl.kind == takes_integer) request.args[1] = call.arg<int>(2);
  if (ioctl.kind == takes_data) request.data = call.read(call.pointer(2), ioctl.size);
  const Reply reply = accepted(call.world().call(std::move(request)));
  if (ioctl.kind == inspects) call.write(call.pointer(2), reply.data);
  return reply.result;
}

Result sys_ioctl(Call& call) {
  const int fd = call.arg<int>(0);
  const auto number = call.arg<std::uint32_t>(1);
  Description& description = opened(call, fd);
  if (number == FIOCLEX || number == FIONCLEX) {
    call.files().descriptor(fd).close_on_exec = number == FIOCLEX;
    return 0;
  }
  if (number == FIONBIO) {
    const int bit = call.get<int>(call.pointer(2)) != 0 ? O_NONBLOCK : 0;
    return set_flags(call, description, (description.flags & ~O_NONBLOCK) | bit);
  }
  if (const auto end = description.inflow() ? description.inflow() : description.outflow();
      end && number == FIONREAD) {
    call.put(call.pointer(2), static_cast<int>(call.files().pipe(*end).contents.size()));
    return 0;
  }
  const auto& file = opened_as<WorldFile>(call, fd, ENOTTY);
  if (const world::Ioctl* known = world::find_ioctl(number)) {
    return forward_ioctl(call, file.handle, *known);
  }
  // Programs try all sorts on a plain file, and expect to be turned down.
  if (!S_ISCHR(file.type)) return -ENOTTY;
  return call.noted_as_unsupported(fmt::format("ioctl {:#x}", number), ENOTTY);
}

constexpr auto kControlCalls = std::to_array<SystemCall>({
    {SYS_fcntl, sys_fcntl},
    {SYS_flock, sys_flock},
    {SYS_ioctl, sys_ioctl},
});

}  // namespace

SystemCalls control_calls() { return kControlCalls; }

}  // namespace twinvm::process
