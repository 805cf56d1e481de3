// Copying from one descriptor to another. It goes in steps, and Progress::done counts them.

#include <linux/limits.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/readiness.h"
#include "platforms/process/files/transfer.h"

namespace twinvm::process {
namespace {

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

bool is_pipe(const Description& end) {
  return end.as<PipeEnd>() != nullptr || has_type(end, S_IFIFO);
}

/// How much a sink is sure to take at once. What has been read from a pipe cannot be put back.
std::size_t sure_room(Call& call, const Description& to) {
  if (is_storage(to)) return kLargestTransfer;
  Readiness readiness{call};
  readiness.want(to, POLLOUT);
  if (readiness.of(to, POLLOUT) == 0) return 0;
  if (to.as<SocketRef>() != nullptr) return kLargestTransfer;
  const auto end = to.outflow();
  if (!end || call.open_files().pipe(*end).broken()) return PIPE_BUF;
  return call.open_files().pipe(*end).capacity - call.open_files().pipe(*end).contents.size();
}

Result splice(Call& call, const Side& from, const Side& to, std::size_t size, int flags) {
  std::uint64_t& done = call.progress().done;
  while (done < size) {
    const std::size_t step = std::min(size - done, sure_room(call, to.description));
    if (step == 0)
      return done > 0 ? so_far(call) : wait_until_ready(call, to.description, POLLOUT, flags);
    const Position sink_at = to.position(call);
    // What the guest's own pipe or socket gives is only taken once it has been written.
    const bool peeks = from.description.as<WorldFile>() == nullptr;
    Reply taken =
        read_step(call, from.description, step, from.position(call), peeks ? MSG_PEEK : 0);
    if (taken.result == -EAGAIN && done == 0) {
      return wait_until_ready(call, from.description, POLLIN, flags);
    }
    if (accepted(taken.result) == 0) break;
    const std::int64_t count = write_step(call, to.description, std::move(taken.data), sink_at);
    if (peeks && count > 0) read_step(call, from.description, count, std::nullopt);
    if (peeks && count == -EAGAIN && done == 0)
      return wait_until_ready(call, to.description, POLLOUT, flags);
    if (!peeks && count != taken.result && count != -EPIPE) {
      return call.unsupported("a splice that leaves in the pipe what cannot be written", EIO);
    }
    done += accepted(count);
    from.advance(call, count);
    to.advance(call, count);
  }
  return so_far(call);
}

Result sys_splice(Call& call) {
  if (call.arg(4) == 0) return 0;
  const Side from{source(call, call.arg<int>(0)), call.pointer(1)};
  const Side to{sink(call, call.arg<int>(2)), call.pointer(3)};
  const bool from_pipe = is_pipe(from.description);
  const bool to_pipe = is_pipe(to.description);
  if ((from_pipe && call.arg(1) != 0) || (to_pipe && call.arg(3) != 0)) return -ESPIPE;
  if (!from_pipe && !to_pipe) return -EINVAL;
  if (call.in_version_1()) return call.noted_as_unsupported("splice", EINVAL);
  // Linux cannot splice to every device either, and programs then read and write instead.
  const bool takes = is_storage(to.description) ? (to.description.flags & O_APPEND) == 0
                                                : to_pipe || to.description.outflow() ||
                                                      (to.description.as<SocketRef>() != nullptr &&
                                                       from.description.as<PipeEnd>() != nullptr);
  if (!takes) return -EINVAL;
  const bool waits = (call.arg(5) & SPLICE_F_NONBLOCK) == 0;
  return splice(call, from, to, std::min(call.arg(4), kLargestTransfer), waits ? 0 : MSG_DONTWAIT);
}

Result sys_tee(Call& call) {
  Description& from = source(call, call.arg<int>(0));
  Description& to = sink(call, call.arg<int>(1));
  if (!is_pipe(from) || !is_pipe(to) || (from.inflow() && from.subjects() == to.subjects()))
    return -EINVAL;
  if (call.arg(2) == 0) return 0;
  const int flags = (call.arg(3) & SPLICE_F_NONBLOCK) != 0 ? MSG_DONTWAIT : 0;
  const std::size_t size = std::min(call.arg(2), sure_room(call, to));
  if (size == 0) return wait_until_ready(call, to, POLLOUT, flags);
  Reply seen = read_step(call, from, size, std::nullopt, MSG_PEEK);
  if (seen.result == -EAGAIN) return wait_until_ready(call, from, POLLIN, flags);
  return accepted(seen.result) == 0 ? 0 : write_step(call, to, std::move(seen.data), std::nullopt);
}

/// It copies, where Linux lends the pipe the program's pages.
Result sys_vmsplice(Call& call) {
  Description& end = opened(call, call.arg<int>(0));
  if (!is_pipe(end)) return -EBADF;
  const int flags = (call.arg(3) & SPLICE_F_NONBLOCK) != 0 ? MSG_DONTWAIT : 0;
  return (end.writable() ? transmit : receive)(call, Buffers::vector, flags);
}

constexpr auto kCopyCalls = std::to_array<SystemCall>({
    {SYS_sendfile, sys_sendfile},
    {SYS_copy_file_range, sys_copy_file_range},
    {SYS_splice, sys_splice},
    {SYS_tee, since_version_2<sys_tee>},
    {SYS_vmsplice, since_version_2<sys_vmsplice>},
});

}  // namespace

SystemCalls copy_calls() { return kCopyCalls; }

}  // namespace twinvm::process
