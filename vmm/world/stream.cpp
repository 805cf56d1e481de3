#include "world/stream.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include <algorithm>
#include <array>

#include "base/reversed.h"
#include "world/host_file.h"
#include "world/pipes.h"

namespace twinvm::world {
namespace {

/// A tap's largest frame with its headers, rounded up.
constexpr std::size_t kLargestPacket = 68 * kKiB;

/// What a terminal that polls as writable takes without blocking.
constexpr std::size_t kTerminalRoom = 256;

constexpr unsigned kTunMinor = 200;

constexpr std::size_t kHeadSize = 256;

/// Whether bytes that equal these may well be later ones, as in the output of `yes`.
bool could_recur(std::string_view text) {
  constexpr std::size_t kTelling = 8;
  for (std::size_t period = 1; period <= text.size() / 2; ++period) {
    if (text.starts_with(text.substr(period))) return true;
  }
  return text.size() < kTelling;
}

Stream::Kind kind_of(const File& file) {
  using enum Stream::Kind;
  if (S_ISFIFO(file.type()) || is_harmless_device(file.status())) return bytes;
  if (S_ISSOCK(file.type())) {
    int type = SOCK_STREAM;
    socklen_t size = sizeof type;
    ::getsockopt(file.descriptor(), SOL_SOCKET, SO_TYPE, &type, &size);
    return type == SOCK_STREAM ? bytes : packets;
  }
  if (file.status().st_rdev == makedev(MISC_MAJOR, kTunMinor)) return packets;
  return ::isatty(file.descriptor()) != 0 ? terminal : device;
}

bool is_pty_master(int fd) {
  int number = 0;
  return ::ioctl(fd, TIOCGPTN, &number) == 0;
}

/// Whether a terminal is set to return from a read at once, with nothing if need be.
bool reads_without_waiting(int fd) {
  termios settings{};
  return ::tcgetattr(fd, &settings) == 0 && (settings.c_lflag & ICANON) == 0 &&
         settings.c_cc[VMIN] == 0 && settings.c_cc[VTIME] == 0 && !is_pty_master(fd);
}

/// A signal that is only the monitor's would cut a read from /dev/zero or /dev/urandom short.
ssize_t read_whole(int fd, char* to, std::size_t size) {
  const ssize_t count = ::read(fd, to, size);
  if (count <= 0 || std::cmp_equal(count, size)) return count;
  return count + std::max<ssize_t>(read_whole(fd, to + count, size - count), 0);
}

/// The checksums of the parts are given up only once the whole has one.
void append(Reply& reply, const Reply& more) {
  const std::size_t joint = reply.data.size();
  reply.data.insert(reply.data.end(), more.data.begin(), more.data.end());
  reply.result += more.result;
  const auto first_sum = std::exchange(reply.sum, checksum(reply.data));
  const ByteView whole = reply.data;
  if (checksum(whole.first(joint)) != first_sum || checksum(whole.subspan(joint)) != more.sum) {
    throw LostCopy{"input"};
  }
}

}  // namespace

bool is_harmless_device(const struct stat& status) {
  enum Minor : unsigned { null = 3, zero = 5, random = 8, urandom = 9 };
  const unsigned number = minor(status.st_rdev);
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR &&
         (number == null || number == zero || number == random || number == urandom);
}

Stream::Stream(const File& file)
    : fd_(file.descriptor()), type_(file.type()), kind_(kind_of(file)) {}

Reply Stream::take(std::size_t size) {
  if (put_back_.empty()) return take_from_host(kind_ == Kind::packets ? kLargestPacket : size);
  Reply reply = take_put_back(kind_ == Kind::packets ? SIZE_MAX : size);
  // A faulty leader's short read must not make this one short.
  while (kind_ == Kind::bytes && reply.data.size() < size) {
    const std::size_t room = size - reply.data.size();
    const Reply more = put_back_.empty() ? take_from_host(room) : take_put_back(room);
    if (more.data.empty()) break;
    append(reply, more);
  }
  return reply;
}

Reply Stream::peek(std::size_t size) const {
  const std::optional<PipeState> pipe =
      has_put_back() ? PipeState{put_back_.front().bytes()} : peek_pipe(fd_);
  if (!pipe) return {-EINVAL};
  if (pipe->waiting.empty() && pipe->has_writer) return {-EAGAIN};
  return reply_with(ByteView{pipe->waiting}.first(std::min(size, pipe->waiting.size())));
}

Reply Stream::take_put_back(std::size_t size) {
  Kept& first = put_back_.front();
  Reply taken = reply_with(ByteView{first.bytes()}.first(std::min(size, first.size())));
  first.require_unchanged();
  if (taken.data.size() == first.size()) {
    put_back_.pop_front();
  } else {
    first.edit([&](Bytes& bytes) { bytes.erase(bytes.begin(), bytes.begin() + taken.result); });
  }
  return taken;
}

void Stream::put_back(Kept taken) {
  // The end of a pipe can be read again and again.
  if (kind_ != Kind::bytes || taken.size() != 0) put_back_.push_front(std::move(taken));
}

std::size_t Stream::available(std::size_t on_host) const {
  if (kind_ == Kind::packets && has_put_back()) return put_back_.front().size();
  for (const Kept& piece : put_back_) on_host += piece.size();
  return on_host;
}

Reply Stream::take_from_host(std::size_t size) {
  if (!ready(POLLIN)) return {kind_ == Kind::terminal && reads_without_waiting(fd_) ? 0 : -EAGAIN};
  if (on_trial()) end_trial();
  Reply reply = fill(size, [&](char* to, std::size_t room) {
    if (S_ISSOCK(type_)) return ::recv(fd_, to, room, MSG_DONTWAIT);
    if (S_ISCHR(type_) && kind_ == Kind::bytes) return read_whole(fd_, to, room);
    const int own = private_descriptor();
    return ::read(own >= 0 ? own : fd_, to, room);
  });
  if (S_ISFIFO(type_) && taken_ < kHeadSize && taken_ == head_.size()) {
    head_.insert(head_.end(), reply.data.begin(), reply.data.end());
    head_.resize(std::min(head_.size(), kHeadSize));
    head_.shrink_to_fit();
  }
  taken_ += reply.data.size();
  ended_ = reply.result == 0 && kind_ == Kind::bytes;
  return reply;
}

void Stream::put_on_trial(Bytes next, std::string message) {
  next_ = std::move(next);
  verdict_ = std::move(message);
}

void Stream::end_trial() {
  if (const std::optional<PipeState> pipe = peek_pipe(fd_)) {
    const std::string_view start =
        text_of(pipe->waiting).substr(0, next_.empty() ? head_.size() : next_.size());
    const bool wrong = next_.empty() ? text_of(head_).starts_with(start) && !could_recur(start)
                                     : start.empty() || !text_of(next_).starts_with(start);
    if (wrong) throw Error{verdict_};
  }
  next_.clear();
  verdict_.clear();
}

Stream::Progress Stream::progress() const {
  Progress progress{taken_, ended_, {}, head_, next_};
  for (const Kept& piece : put_back_) progress.put_back.push_back(piece.bytes());
  return progress;
}

void Stream::continue_from(const Progress& progress, Custody& custody) {
  taken_ = progress.taken;
  ended_ = progress.ended;
  head_ = progress.head;
  for (const Bytes& piece : Reversed{progress.put_back}) put_back({custody, "input", piece});
}

std::int64_t Stream::write(ByteView bytes) {
  if (S_ISSOCK(type_)) {
    return result_of(::send(fd_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  }
  if (const int own = private_descriptor(); own >= 0) {
    return result_of(::write(own, bytes.data(), bytes.size()));
  }
  // This description may block, so give it no more at a time than poll vouches for.
  std::size_t piece = bytes.size();
  if (S_ISFIFO(type_)) piece = PIPE_BUF;
  if (kind_ == Kind::terminal) piece = kTerminalRoom;
  std::size_t done = 0;
  std::int64_t last = -EAGAIN;
  while (ready(POLLOUT)) {
    last = result_of(::write(fd_, bytes.data() + done, std::min(piece, bytes.size() - done)));
    if (last > 0) done += last;
    if (last <= 0 || done == bytes.size()) break;
  }
  return done > 0 ? static_cast<std::int64_t>(done) : last;
}

bool Stream::ready(short events) const {
  pollfd entry{.fd = fd_, .events = events};
  return ::poll(&entry, 1, 0) > 0;
}

/// A second description of the same pipe or terminal that can be non-blocking, or else -1.
int Stream::private_descriptor() {
  if (!std::exchange(tried_reopening_, true) &&
      (S_ISFIFO(type_) || (kind_ == Kind::terminal && !is_pty_master(fd_)))) {
    const int access = ::fcntl(fd_, F_GETFL) & O_ACCMODE;
    reopened_ =
        Fd{::open(path_to_descriptor(fd_).c_str(), access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  }
  return reopened_.get();
}

}  // namespace twinvm::world
