// Reading, writing and copying. Each goes in steps, and Progress::done counts them.

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>

#include "process/files/buffers.h"
#include "process/files/calls.h"
#include "process/files/readiness.h"
#include "process/files/transfer.h"

namespace twinvm::process {
namespace {

Description& source(Call& call, int fd) {
  Description& description = call.files().at(fd);
  if (!description.readable()) throw Refusal{EBADF};
  return description;
}

Description& sink(Call& call, int fd) {
  Description& description = call.files().at(fd);
  if (!description.writable()) throw Refusal{EBADF};
  return description;
}

bool has_type(const Description& description, mode_t type) {
  const auto* file = description.as<WorldFile>();
  return file != nullptr && file->type == type;
}

bool is_storage(const Description& description) {
  const auto* file = description.as<WorldFile>();
  return file != nullptr && file->is_storage();
}

Position advanced(Position position, std::uint64_t done) {
  if (!position) return std::nullopt;
  if (!fits(*position, done, INT64_MAX)) throw Refusal{EINVAL};
  return *position + static_cast<std::int64_t>(done);
}

Position given(std::int64_t offset) { return advanced(offset, 0); }

/// preadv2 and pwritev2 take -1 for the file's own offset.
Position optional_position(Call& call) {
  if ((call.arg<int>(5) & ~RWF_HIPRI) != 0) throw Refusal{EOPNOTSUPP};
  return call.arg<std::int64_t>(3) == -1 ? std::nullopt : given(call.arg<std::int64_t>(3));
}

Result wait_until_ready(Call& call, const Description& description, unsigned events,
                        int flags = 0) {
  if (!description.blocks() || (flags & MSG_DONTWAIT) != 0) throw Refusal{EAGAIN};
  Readiness readiness{call};
  readiness.want(description, events);
  return Wait{readiness.wakeup(kNever)};
}

Result so_far(Call& call) { return static_cast<std::int64_t>(call.progress().done); }

Result read(Call& call, Buffers (*parse)(Call&), Position position, int flags = 0) {
  Description& from = source(call, call.arg<int>(0));
  const Buffers buffers = parse(call);
  // A pipe gives what it has, but a file or a device like /dev/zero gives all that is asked.
  const bool insists = (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  const bool fills = is_storage(from) || has_type(from, S_IFCHR);
  std::uint64_t& done = call.progress().done;
  for (const std::uint64_t start = done; done < buffers.size();) {
    if (done - start >= kTransferPerAttempt) return Yield{};
    const std::size_t size = buffers.room(done, std::min(buffers.size() - done, step_size(from)));
    if (size == 0) throw Refusal{EFAULT};
    const Reply reply = read_step(call, from, size, advanced(position, done), flags);
    if (reply.result == -EAGAIN && (done == 0 || insists)) {
      return wait_until_ready(call, from, POLLIN, flags);
    }
    accepted(reply.result);
    buffers.scatter(done, reply.data);
    done += reply.data.size();
    if (insists ? reply.data.empty() : reply.data.size() < size || !fills) break;
  }
  return so_far(call);
}

Result write(Call& call, Buffers (*parse)(Call&), Position position, int flags = 0) {
  Description& to = sink(call, call.arg<int>(0));
  const Buffers buffers = parse(call);
  std::uint64_t& done = call.progress().done;
  for (const std::uint64_t start = done; done < buffers.size();) {
    if (done - start >= kTransferPerAttempt) return Yield{};
    Bytes bytes = buffers.gather(done, std::min(buffers.size() - done, step_size(to)));
    const auto size = static_cast<std::int64_t>(bytes.size());
    const std::int64_t count =
        write_step(call, to, std::move(bytes), advanced(position, done), flags);
    if (count == -EAGAIN) return wait_until_ready(call, to, POLLOUT, flags);
    done += accepted(count);
    if (count == 0 || (count < size && is_storage(to)) || to.as<Counter>() != nullptr) break;
  }
  return so_far(call);
}

/// One side of a copy. Its position is in the guest's memory, or is the file's own offset.
struct Side {
  Description& description;
  VirtualAddress offset;

  Position position(Call& call) const {
    return offset.value == 0 ? std::nullopt : given(call.get<std::int64_t>(offset));
  }
  void advance(Call& call, std::int64_t count) const {
    if (offset.value != 0) call.put(offset, *advanced(position(call), count));
  }
};

Result copy(Call& call, const Side& from, const Side& to, std::size_t size) {
  size = std::min(size, Buffers::kLargest);
  std::uint64_t& done = call.progress().done;
  for (const std::uint64_t start = done; done < size;) {
    if (done - start >= kTransferPerAttempt) return Yield{};
    const Position source_at = from.position(call);
    const Position sink_at = to.position(call);
    const std::size_t step = std::min(size - done, step_size(to.description));
    Reply taken = accepted(read_step(call, from.description, step, source_at));
    if (taken.result == 0) break;
    const std::int64_t count = write_step(call, to.description, std::move(taken.data), sink_at);
    const std::int64_t unsent = taken.result - std::max<std::int64_t>(count, 0);
    if (unsent > 0 && !source_at) {
      call.world().call({.op = Op::seek,
                         .handle = from.description.as<WorldFile>()->handle,
                         .args = {-unsent, SEEK_CUR}});
    }
    if (count == -EAGAIN) return wait_until_ready(call, to.description, POLLOUT);
    done += accepted(count);
    from.advance(call, count);
    to.advance(call, count);
    if (count == 0) break;
  }
  return so_far(call);
}

Result sys_sendfile(Call& call) {
  const Side from{source(call, call.arg<int>(1)), call.pointer(2)};
  const Side to{sink(call, call.arg<int>(0))};
  if (!is_storage(from.description) || (to.description.flags & O_APPEND) != 0) return -EINVAL;
  return copy(call, from, to, call.arg(3));
}

struct stat status_of(Call& call, const Side& side) {
  const Handle handle = side.description.as<WorldFile>()->handle;
  return load<struct stat>(accepted(call.world().call({.op = Op::stat, .handle = handle})).data);
}

std::int64_t offset_of(Call& call, const Side& side) {
  if (const Position position = side.position(call)) return *position;
  const Handle handle = side.description.as<WorldFile>()->handle;
  return accepted(
      call.world().call({.op = Op::seek, .handle = handle, .args = {0, SEEK_CUR}}).result);
}

/// A copy within one file stops at its end as it was, and must not run into itself.
std::size_t copy_size(Call& call, const Side& from, const Side& to, std::size_t size) {
  const struct stat in = status_of(call, from);
  const struct stat out = status_of(call, to);
  if (in.st_dev != out.st_dev || in.st_ino != out.st_ino) return size;
  const std::int64_t start = offset_of(call, from);
  size = std::min({size, kTransferPerAttempt,
                   static_cast<std::size_t>(std::max<std::int64_t>(in.st_size - start, 0))});
  if (std::cmp_less(std::abs(offset_of(call, to) - start), size)) throw Refusal{EINVAL};
  return size;
}

Result sys_copy_file_range(Call& call) {
  const Side from{source(call, call.arg<int>(0)), call.pointer(1)};
  const Side to{sink(call, call.arg<int>(2)), call.pointer(3)};
  only(0, call.arg<int>(5));
  if (has_type(from.description, S_IFDIR)) return -EISDIR;
  if (!has_type(from.description, S_IFREG) || !has_type(to.description, S_IFREG)) return -EINVAL;
  if ((to.description.flags & O_APPEND) != 0) return -EBADF;
  const bool begun = call.progress().done > 0;
  return copy(call, from, to, begun ? call.arg(4) : copy_size(call, from, to, call.arg(4)));
}

/// EINVAL says that these files cannot be spliced, and programs then read and write instead.
Result sys_splice(Call& call) {
  if (call.arg(4) == 0) return 0;
  const auto is_pipe = [](const Description& end) {
    return end.as<PipeEnd>() != nullptr || has_type(end, S_IFIFO);
  };
  const bool from_pipe = is_pipe(source(call, call.arg<int>(0)));
  const bool to_pipe = is_pipe(sink(call, call.arg<int>(2)));
  if ((from_pipe && call.arg(1) != 0) || (to_pipe && call.arg(3) != 0)) return -ESPIPE;
  return from_pipe || to_pipe ? call.noted_as_unsupported("splice", EINVAL) : -EINVAL;
}

constexpr auto kTransferCalls = std::to_array<SystemCall>({
    {SYS_read, [](Call& c) { return read(c, Buffers::single, {}); }},
    {SYS_readv, [](Call& c) { return read(c, Buffers::vector, {}); }},
    {SYS_pread64, [](Call& c) { return read(c, Buffers::single, given(c.arg<off_t>(3))); }},
    {SYS_preadv, [](Call& c) { return read(c, Buffers::vector, given(c.arg<off_t>(3))); }},
    {SYS_preadv2, [](Call& c) { return read(c, Buffers::vector, optional_position(c)); }},
    {SYS_write, [](Call& c) { return write(c, Buffers::single, {}); }},
    {SYS_writev, [](Call& c) { return write(c, Buffers::vector, {}); }},
    {SYS_pwrite64, [](Call& c) { return write(c, Buffers::single, given(c.arg<off_t>(3))); }},
    {SYS_pwritev, [](Call& c) { return write(c, Buffers::vector, given(c.arg<off_t>(3))); }},
    {SYS_pwritev2, [](Call& c) { return write(c, Buffers::vector, optional_position(c)); }},
    {SYS_sendfile, sys_sendfile},
    {SYS_copy_file_range, sys_copy_file_range},
    {SYS_splice, sys_splice},
});

}  // namespace

Result receive(Call& call, Buffers (*parse)(Call&), int flags) {
  return read(call, parse, {}, flags);
}

Result transmit(Call& call, Buffers (*parse)(Call&), int flags) {
  return write(call, parse, {}, flags);
}

SystemCalls transfer_calls() { return kTransferCalls; }

}  // namespace twinvm::process
