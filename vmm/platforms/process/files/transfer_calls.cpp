// Reading and writing. Each goes in steps, and Progress::done counts them.

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <termios.h>

#include <algorithm>

#include "platforms/process/files/buffers.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/readiness.h"
#include "platforms/process/files/transfer.h"
#include "platforms/process/sockets/messages.h"
#include "platforms/process/terminals/control.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// preadv2 and pwritev2 take -1 for the file's own offset.
Position optional_position(Call& call) {
  // Only some kernels and file systems know the other flags.
  const int known = RWF_HIPRI | (call.in_version_1() ? 0 : RWF_DSYNC | RWF_SYNC | RWF_APPEND);
  if ((call.arg<int>(5) & ~known) != 0) throw Refusal{EOPNOTSUPP};
  return call.arg<std::int64_t>(3) == -1 ? std::nullopt : given(call.arg<std::int64_t>(3));
}

std::int64_t directness(Call& call, const Description& description, const Buffers& buffers) {
  if ((description.flags & O_DIRECT) == 0 || !is_storage(description) || call.in_version_1())
    return 0;
  return kDirectTransfer + static_cast<std::int64_t>(buffers.alignment() % kPageSize);
}

/// How a read goes on that has got all there is for now, if it is from a raw terminal with VTIME.
std::optional<Result> heed_terminal_timer(Call& call, const Description& from, std::size_t size) {
  const std::optional<termios> modes =
      from.blocks() && !call.in_version_1() ? modes_of(call, from) : std::nullopt;
  if (!modes) return std::nullopt;
  const termios& terminal = *modes;
  const std::size_t least = std::min<std::size_t>(terminal.c_cc[VMIN], size);
  const std::size_t done = call.progress().done;
  const bool timed = done == 0 ? least == 0 : done < least;
  // The master side shows the other's modes, and is not bound by them.
  if ((terminal.c_lflag & ICANON) != 0 || terminal.c_cc[VTIME] == 0 || !timed ||
      is_master(call, from)) {
    return std::nullopt;
  }
  const Instant deadline = call.deadline_after(terminal.c_cc[VTIME] * 100ms);
  if (call.now() >= deadline) return so_far(call);
  Readiness readiness{call};
  readiness.want(from, POLLIN);
  return readiness.wait(deadline);
}

bool never_had_writer(Call& call, const Description& from) {
  return has_type(from, S_IFIFO) && !from.blocks() && !call.in_version_1() &&
         call.world().call({.op = Op::has_writer, .handle = from.as<WorldFile>()->handle}).result ==
             0;
}

Result read(Call& call, Buffers (*parse)(Call&), Position position, int flags = 0) {
  Description& from = source(call, call.arg<int>(0));
  const Buffers buffers = parse(call);
  if (from.as<SocketRef>() != nullptr && !position)
    return buffers.size() == 0 ? 0 : read_socket(call, from, buffers);
  if (auto held_back = await_foreground(call, from, SIGTTIN)) return *held_back;
  // A pipe gives what it has, but a file or a device like /dev/zero gives all that is asked.
  const bool insists = (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  const bool fills = is_storage(from) || has_type(from, S_IFCHR);
  std::uint64_t& done = call.progress().done;
  for (const std::uint64_t start = done; done < buffers.size();) {
    if (done - start >= kTransferPerAttempt) return Yield{};
    const std::size_t size = buffers.room(done, std::min(buffers.size() - done, step_size(from)));
    if (size == 0) throw Refusal{EFAULT};
    const Reply reply = read_step(call, from, size, advanced(position, done), flags,
                                  directness(call, from, buffers));
    if (reply.result == -EAGAIN) {
      if (auto timed = heed_terminal_timer(call, from, buffers.size())) return *timed;
      if (never_had_writer(call, from)) break;
      if (done == 0 || insists) return wait_until_ready(call, from, POLLIN, flags);
    }
    accepted(reply.result);
    buffers.scatter(done, reply.data);
    done += reply.data.size();
    if (reply.data.empty()) break;
    if (insists || (fills && reply.data.size() == size)) continue;
    call.progress().deadline.reset();  // Each byte starts a terminal's timer anew.
    return heed_terminal_timer(call, from, buffers.size()).value_or(so_far(call));
  }
  return so_far(call);
}

/// `durability` may hold RWF_SYNC and RWF_DSYNC.
Result write(Call& call, Buffers (*parse)(Call&), Position position, int flags = 0,
             int durability = 0) {
  Description& to = sink(call, call.arg<int>(0));
  const Buffers buffers = parse(call);
  if (to.as<SocketRef>() != nullptr && !position) return write_socket(call, to, buffers);
  if (auto held_back = await_foreground_to_write(call, to)) return *held_back;
  std::uint64_t& done = call.progress().done;
  for (const std::uint64_t start = done; done < buffers.size();) {
    if (done - start >= kTransferPerAttempt) return Yield{};
    Bytes bytes = buffers.gather(done, std::min(buffers.size() - done, step_size(call, to)));
    const auto size = static_cast<std::int64_t>(bytes.size());
    const std::int64_t count = write_step(call, to, std::move(bytes), advanced(position, done),
                                          flags, directness(call, to, buffers));
    if (count == -EAGAIN) return wait_until_ready(call, to, POLLOUT, flags);
    if (count > 0 && durability != 0 && is_storage(to)) {
      accepted(call.world().call({.op = Op::sync,
                                  .handle = to.as<WorldFile>()->handle,
                                  .args = {durability == RWF_DSYNC ? 1 : 0}}));
    }
    done += accepted(count);
    if (count == 0 || (count < size && is_storage(to)) || to.as<Counter>() != nullptr) break;
  }
  return so_far(call);
}

Result sys_pwritev2(Call& call) {
  const Position position = optional_position(call);
  const Description& to = sink(call, call.arg<int>(0));
  if ((call.arg<int>(5) & RWF_APPEND) != 0 && is_storage(to) && (to.flags & O_APPEND) == 0) {
    return call.unsupported("pwritev2 with RWF_APPEND", EOPNOTSUPP);
  }
  return write(call, Buffers::vector, position, 0, call.arg<int>(5) & (RWF_DSYNC | RWF_SYNC));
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
    {SYS_pwritev2, sys_pwritev2},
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
