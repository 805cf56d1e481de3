#include "platforms/process/files/transfer.h"

#include <linux/limits.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "base/overloaded.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/readiness.h"
#include "platforms/process/files/seals.h"
#include "platforms/process/files/self.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/sockets/messages.h"
#include "platforms/process/tree.h"
#include "world/file.h"

namespace twinvm::process {
namespace {

/// What a pipe holds. Offering one more would only be copied in vain.
constexpr std::size_t kStreamStep = 64 * kKiB;

Reply read_pipe(Pipe& pipe, std::size_t size, int flags) {
  if (pipe.contents.empty() && std::exchange(pipe.reset, false)) return {-ECONNRESET};
  if (pipe.contents.empty()) return {pipe.ended() ? 0 : -EAGAIN};
  Reply reply =
      world::reply_with(ByteView{pipe.contents}.first(std::min(size, pipe.contents.size())));
  if ((flags & MSG_PEEK) != 0) return reply;
  pipe.contents.erase(pipe.contents.begin(), pipe.contents.begin() + reply.result);
  ++pipe.transfers;
  return reply;
}

std::int64_t write_pipe(Pipe& pipe, ByteView bytes) {
  if (pipe.broken()) return -EPIPE;
  const std::size_t count = std::min(bytes.size(), pipe.capacity - pipe.contents.size());
  if (count == 0 || (count < bytes.size() && bytes.size() <= PIPE_BUF)) return -EAGAIN;
  const ByteView taken = bytes.first(count);
  pipe.contents.insert(pipe.contents.end(), taken.begin(), taken.end());
  ++pipe.transfers;
  return static_cast<std::int64_t>(count);
}

Reply read_counter(Counter& counter, std::size_t size) {
  if (size < sizeof counter.value) return {-EINVAL};
  if (counter.value == 0) return {-EAGAIN};
  const std::uint64_t taken = counter.semaphore ? 1 : counter.value;
  counter.value -= taken;
  return world::reply_with(bytes_of(taken));
}

std::int64_t write_counter(Counter& counter, ByteView bytes) {
  if (bytes.size() < sizeof counter.value) return -EINVAL;
  const auto added = load<std::uint64_t>(bytes);
  if (added > Counter::kLargest) return -EINVAL;
  if (added > Counter::kLargest - counter.value) return -EAGAIN;
  counter.value += added;
  return sizeof added;
}

Reply read_ticker(Ticker& ticker, std::size_t size, Instant now) {
  if (size < sizeof(std::uint64_t)) return {-EINVAL};
  if (now < ticker.next) return {-EAGAIN};
  const bool repeats = ticker.interval > Duration::zero();
  const std::int64_t ticks = 1 + (repeats ? (now - ticker.next) / ticker.interval : 0);
  ticker.next = repeats ? ticker.next + ticks * ticker.interval : kNever;
  return world::reply_with(bytes_of(ticks));
}

signalfd_siginfo record_of(const siginfo_t& info) {
  signalfd_siginfo record{.ssi_signo = static_cast<std::uint32_t>(info.si_signo),
                          .ssi_code = info.si_code};
  if (info.si_code == SI_TIMER) {
    record.ssi_tid = info.si_timerid;
    record.ssi_overrun = info.si_overrun;
  } else {
    record.ssi_pid = info.si_pid;
    record.ssi_uid = info.si_uid;
  }
  record.ssi_int = info.si_int;
  record.ssi_ptr = reinterpret_cast<std::uint64_t>(info.si_ptr);
  return record;
}

Reply read_signals(Call& call, SignalSet wanted, std::size_t size) {
  if (size < sizeof(signalfd_siginfo)) return {-EINVAL};
  std::vector<signalfd_siginfo> records;
  while (records.size() < size / sizeof(signalfd_siginfo)) {
    const auto signal = take(call.process(), call.thread(), wanted);
    if (!signal) break;
    records.push_back(record_of(signal->info));
  }
  return records.empty() ? Reply{-EAGAIN} : world::reply_with(copy_all(records));
}

Reply read_entry(SelfEntry& entry, std::size_t size, Position position) {
  if (S_ISDIR(entry.type)) return {-EISDIR};
  const ByteView all{entry.contents};
  const ByteView rest =
      all.subspan(std::min<std::size_t>(position.value_or(entry.offset), all.size()));
  Reply reply = world::reply_with(rest.first(std::min(size, rest.size())));
  if (!position) entry.offset += reply.result;
  return reply;
}

/// How much of a write RLIMIT_FSIZE allows.
std::size_t room_under_limit(Call& call, const Description& to, Position position,
                             std::size_t size) {
  if (may_grow_file(call, INT64_MAX) || !has_type(to, S_IFREG)) return size;
  const Handle handle = to.as<WorldFile>()->handle;
  if ((to.flags & O_APPEND) != 0) {
    const Reply status = accepted(call.world().call({.op = Op::stat, .handle = handle}));
    position = load<struct stat>(status.data).st_size;
  } else if (!position) {
    position = call.world().call({.op = Op::seek, .handle = handle, .args = {0, SEEK_CUR}}).result;
  }
  const rlim_t limit = call.process().facts.limits[RLIMIT_FSIZE].rlim_cur;
  return std::min(size, limit - std::min<rlim_t>(std::max<std::int64_t>(*position, 0), limit));
}

/// Only the platform knows who waits for one of its own objects.
void note_transfer(Call& call, Description& description, std::int64_t result) {
  ++description.transfers;
  if (result <= 0 || description.as<SocketRef>() != nullptr) return;
  for (const ObjectId subject : description.subjects()) call.notify(subject);
}

}  // namespace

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

Result wait_until_ready(Call& call, const Description& description, unsigned events, int flags) {
  if (!description.blocks() || (flags & MSG_DONTWAIT) != 0) throw Refusal{EAGAIN};
  Readiness readiness{call};
  readiness.want(description, events);
  return readiness.wait(kNever);
}

std::size_t step_size(const Description& description) {
  const auto* file = description.as<WorldFile>();
  if (file == nullptr)
    return description.as<SocketRef>() != nullptr ? 4 * kStreamStep : kLargestTransfer;
  return file->is_storage() ? kLargestTransfer : kStreamStep;
}

std::size_t step_size(Call& call, const Description& sink) {
  const auto end = call.in_version_1() ? std::nullopt : sink.outflow();
  if (!end) return step_size(sink);
  const Pipe& pipe = call.open_files().pipe(*end);
  return std::max<std::size_t>(pipe.capacity - pipe.contents.size(), PIPE_BUF + 1);
}

Reply read_step(Call& call, Description& description, std::size_t size, Position position,
                int flags, std::int64_t direct) {
  const Reply unseekable{-ESPIPE};
  Reply reply = std::visit(
      Overloaded{
          [&](WorldFile& file) {
            if ((flags & MSG_PEEK) != 0)
              return call.world().call({.op = Op::peek,
                                        .handle = file.handle,
                                        .args = {static_cast<std::int64_t>(size)}});
            return call.world().call(
                {.op = position ? Op::read_at : Op::read,
                 .handle = file.handle,
                 .args = {static_cast<std::int64_t>(size), position.value_or(0), direct}});
          },
          [&](PipeEnd& end) {
            return position ? unseekable : read_pipe(call.open_files().pipe(end), size, flags);
          },
          [&](SocketEnd& end) {
            return position ? unseekable : read_pipe(call.open_files().pipe(end.in), size, flags);
          },
          [&](SignalSource& source) {
            return position ? unseekable : read_signals(call, source.wanted, size);
          },
          [&](Counter& counter) { return position ? unseekable : read_counter(counter, size); },
          [&](Ticker& ticker) {
            return position ? unseekable : read_ticker(ticker, size, call.now());
          },
          [&](SocketRef& ref) {
            return position ? unseekable : take_bytes(call.tree(), ref.socket, size, flags);
          },
          [&](TerminalEnd& end) {
            return position ? unseekable : read_terminal(call.tree(), end, size);
          },
          [](ProcessHandle&) { return Reply{-EINVAL}; },
          [](WatchList&) { return Reply{-EINVAL}; },
          [&](SelfEntry& entry) { return read_entry(entry, size, position); },
      },
      description.object);
  note_transfer(call, description, reply.result);
  return reply;
}

std::int64_t write_step(Call& call, Description& description, Bytes bytes, Position position,
                        int flags, std::int64_t direct) {
  std::int64_t result = -EINVAL;
  if (const auto* file = description.as<WorldFile>()) {
    bytes.resize(room_under_limit(call, description, position, bytes.size()));
    Request request{.op = position ? Op::write_at : Op::write,
                    .handle = file->handle,
                    .args = {position.value_or(0), 0, direct},
                    .data = std::move(bytes)};
    check_seals(call, request, (description.flags & O_APPEND) != 0);
    result = request.data.empty() ? -EFBIG : call.world().call(std::move(request)).result;
  } else if (position) {
    result = -ESPIPE;
  } else if (const auto* ref = description.as<SocketRef>()) {
    result = give_bytes(call, ref->socket, std::move(bytes));
  } else if (const auto* terminal = description.as<TerminalEnd>()) {
    result = write_terminal(call.tree(), *terminal, bytes);
  } else if (const auto end = description.outflow()) {
    result = write_pipe(call.open_files().pipe(*end), bytes);
  } else if (auto* counter = description.as<Counter>()) {
    result = write_counter(*counter, bytes);
  } else if (const auto* entry = description.as<SelfEntry>()) {
    result = write_self(call, *entry, bytes);
  }
  note_transfer(call, description, result);
  if (result == -EPIPE && (flags & MSG_NOSIGNAL) == 0) call.raise(SIGPIPE);
  if (result == -EFBIG) call.raise(SIGXFSZ);
  return result;
}

}  // namespace twinvm::process
