#include "backends/nested/channel.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "base/error.h"
#include "base/passing.h"

namespace twinvm::nested {
namespace {

constexpr std::size_t kLargestDatagram = 68 * kKiB;  // The largest IP packet, with its framing.

bool try_later() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Endpoint Endpoint::both_ways(Fd fd, bool datagrams) {
  Fd twin = duplicate(fd.get());
  return {.source = std::move(twin), .sink = std::move(fd), .datagrams = datagrams};
}

Channel::Channel(Wire& wire, ChannelId id, Endpoint endpoint)
    : wire_(wire), id_(id), ends_(std::move(endpoint)), two_way_(ends_.source && ends_.sink) {
  if (ends_.on_loan && ends_.source && Loan::is_possible(ends_.source)) loan_.emplace();
}

void Channel::receive(FrameType type, ByteView payload) {
  switch (type) {
    case FrameType::kData:
      if (ends_.sink) {
        undelivered_.push_back({copy_of(payload), Seal{payload}, std::move(enclosed_)});
      } else {
        loss_ = sink_error_;
      }
      break;
    case FrameType::kEnd:
      ending_ = true;
      if (undelivered_.empty()) close_sink();
      break;
    case FrameType::kCredit:
      credit_ += load<std::uint32_t>(payload);
      if (loan_ && ends_.source) loan_->settle(ends_.source, load<std::uint32_t>(payload));
      break;
    case FrameType::kRefusal:
      if (two_way_) ::shutdown(ends_.source.get(), SHUT_RD);
      if (ends_.source) wire_.send(FrameType::kEnd, id_);
      ends_.source = {};
      break;
    case FrameType::kMessage: break;
  }
}

void Channel::watch(Poller& poller) {
  if (ends_.source && credit_ > 0 && !held_ && !(loan_ && loan_->outstanding())) {
    poller.watch(ends_.source.get(), POLLIN | POLLRDHUP, [this](int events) { read(events); });
  }
  if (ends_.sink) {
    poller.watch(ends_.sink.get(), undelivered_.empty() ? 0 : POLLOUT,
                 [this](int events) { write(events); });
  }
}

void Channel::read(int events) {
  if (!ends_.source) return;
  std::array<std::uint8_t, kLargestDatagram> block;
  ssize_t count = read_some(block);
  if (count < 0 && try_later()) return;
  if (count == 0 && (events & (POLLHUP | POLLRDHUP)) == 0) {
    if (ends_.datagrams) return;  // An empty one.
    if (ends_.eof_key) block[count++] = *ends_.eof_key;
  }
  if (count > 0) {
    wire_.send(FrameType::kData, id_, ByteView{block}.first(count));
    credit_ -= count;
  } else {
    wire_.send(FrameType::kEnd, id_);
    ends_.source = {};
  }
}

ssize_t Channel::read_some(ByteSpan bytes) {
  if (loan_) return loan_->lend(ends_.source, bytes);
  if (!ends_.on_descriptor) return ::read(ends_.source.get(), bytes.data(), bytes.size());
  Fd enclosed;
  const ssize_t count = receive_with(ends_.source.get(), bytes, enclosed);
  if (enclosed) ends_.on_descriptor(std::move(enclosed));
  return count;
}

void Channel::write(int events) {
  if (!ends_.sink) return;
  if (undelivered_.empty() || (events & POLLOUT) == 0) {
    if ((events & (POLLERR | POLLHUP | POLLNVAL)) != 0) refuse(EPIPE);
    return;
  }
  Parcel& parcel = undelivered_.front();
  const Seal::Verdict verdict = parcel.seal.mend(parcel.bytes);
  if (verdict == Seal::Verdict::lost) throw LostCopy{"relay"};
  if (verdict == Seal::Verdict::mended) say("a damaged word in the relay buffer was repaired");
  const ByteView rest = ByteView{parcel.bytes}.subspan(written_);
  ssize_t count = write_some(rest, parcel.enclosed);
  if (count < 0) {
    if (try_later()) return;
    if (!ends_.datagrams || errno == EPIPE) return refuse(errno);
    count = std::ssize(rest);  // A network may drop a datagram.
  }
  written_ += count;
  parcel.enclosed = {};
  if (written_ == parcel.bytes.size()) {
    undelivered_.pop_front();
    written_ = 0;
  }
  owed_credit_ += count;
  last_written_ = Clock::now();
  if (!ends_.on_loan && owed_credit_ >= kWindow / 4) {
    wire_.send(FrameType::kCredit, id_, bytes_of(owed_credit_));
    owed_credit_ = 0;
  }
  if (ending_ && undelivered_.empty()) close_sink();
}

Instant Channel::report_reading(bool finally) {
  // Nothing tells a writer that its pipe has been emptied.
  constexpr Duration kSoonest = 200us, kLatest = 50ms;
  if (!ends_.on_loan || !ends_.sink || owed_credit_ == 0) return kNever;
  std::uint32_t unread = 0;
  checked(::ioctl(ends_.sink.get(), FIONREAD, &unread), "FIONREAD");
  if (unread != 0 && !finally) {
    const Instant now = Clock::now();
    return now + std::clamp((now - last_written_) / 4, kSoonest, kLatest);
  }
  const std::uint32_t read = owed_credit_ - std::min(unread, owed_credit_);
  owed_credit_ -= read;
  wire_.send(FrameType::kCredit, id_, bytes_of(read));
  return kNever;
}

ssize_t Channel::write_some(ByteView bytes, const Fd& enclosed) const {
  const int sink = ends_.sink.get();
  const ssize_t count = send_with(sink, bytes, enclosed, MSG_DONTWAIT);
  if (count >= 0 || errno != ENOTSOCK) return count;
  // Poll promises room in a blocking pipe for no more than PIPE_BUF.
  const bool whole = ends_.datagrams || (::fcntl(sink, F_GETFL) & O_NONBLOCK) != 0;
  return ::write(sink, bytes.data(),
                 whole ? bytes.size() : std::min<std::size_t>(bytes.size(), PIPE_BUF));
}

void Channel::refuse(int error) {
  report_reading(true);
  sink_error_ = error;
  if (!undelivered_.empty()) loss_ = error;
  undelivered_.clear();
  ends_.sink = {};
  wire_.send(FrameType::kRefusal, id_);
}

void Channel::close_sink() {
  // The source keeps such a socket open, so closing alone would not tell its peer.
  if (two_way_) ::shutdown(ends_.sink.get(), SHUT_WR);
  ends_.sink = {};
}

}  // namespace twinvm::nested
