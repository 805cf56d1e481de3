#include "standby/link.h"

#include <algorithm>
#include <thread>

#include "base/error.h"

namespace twinvm::standby {
namespace {

constexpr std::size_t kLargestPart = 64 * kKiB;

// Parts of the timeout.
constexpr int kHeartbeats = 16;
constexpr int kWireLives = 3;

}  // namespace

void Link::serve(Wire& wire) {
  bool failed = false;
  {
    const Lock lock{mutex_};
    ++wires_;
  }
  const std::jthread sender{[&] {
    try {
      send_frames(wire, failed);
    } catch (const Error&) {
      wire.cut();
    }
  }};
  try {
    // Once the link is closed, the other side hangs up or falls silent. Hanging up first could lose
    // the farewell.
    for (Instant end = kNever; Clock::now() < end;) {
      take(wire.receive(timeout_ / kWireLives));
      const Lock lock{mutex_};
      if (closed_)
        end = std::min(end, Clock::now() + (own_farewell_.empty() ? 0s : timeout_ / kWireLives));
    }
  } catch (const std::exception&) {
    // Whoever has made the wire may make another.
  }
  wire.cut();
  const Lock lock{mutex_};
  failed = true;
  --wires_;
  sendable_.notify_all();
  closing_.notify_all();
}

void Link::send_frames(Wire& wire, const bool& failed) {
  Frame frame;
  Lock lock{mutex_};
  for (bool last = false; !last;) {
    sendable_.wait_until(lock, frame.sent + timeout_ / kHeartbeats, [&] {
      return failed || closed_ || frame.offset < written_ ||
             frame.acknowledged < acknowledged_here_ || frame.read + kWindow / 4 < read_;
    });
    last = closed_;
    if (failed || (last && own_farewell_.empty())) break;
    const std::uint64_t first = written_ - outbox_.size();
    frame = {std::max(frame.offset, first),
             read_,
             acknowledged_here_,
             Clock::now(),
             echo_,
             last ? 1U : 0U};
    Bytes message = copy_of(bytes_of(frame));
    if (last) {
      message.insert(message.end(), own_farewell_.begin(), own_farewell_.end());
    } else {
      const auto part = outbox_.begin() + static_cast<std::ptrdiff_t>(frame.offset - first);
      const std::size_t size = std::min(written_ - frame.offset, kLargestPart);
      message.resize(sizeof frame + size);
      std::copy(part, part + static_cast<std::ptrdiff_t>(size), message.data() + sizeof frame);
      frame.offset += size;
    }
    lock.unlock();
    wire.send(message, timeout_ / kWireLives);
    lock.lock();
  }
  if (own_farewell_.empty()) wire.cut();
}

void Link::take(ByteView message) {
  const auto frame = load<Frame>(message);
  const ByteView part = message.subspan(sizeof frame);
  const Lock lock{mutex_};
  if (closed_) return;
  if (frame.is_farewell != 0) {
    farewell_ = text_of(part);
    return shut();
  }
  const std::uint64_t received = read_ + inbox_.size();
  if (frame.offset > received || frame.read > written_) fail("a frame is out of place");
  heard_ = Clock::now();
  echo_ = std::max(echo_, frame.sent);
  vouched_ = std::max(vouched_, frame.echo);

  const std::uint64_t unread = std::min<std::uint64_t>(outbox_.size(), written_ - frame.read);
  if (unread < outbox_.size() || frame.acknowledged > acknowledged_there_) answered_.notify_all();
  outbox_.erase(outbox_.begin(), outbox_.end() - static_cast<std::ptrdiff_t>(unread));
  acknowledged_there_ = std::max(acknowledged_there_, frame.acknowledged);

  const ByteView news = part.subspan(std::min<std::uint64_t>(received - frame.offset, part.size()));
  inbox_.insert(inbox_.end(), news.data(), news.data() + news.size());
  if (!news.empty()) readable_.notify_all();
}

std::uint64_t Link::write(ByteView bytes) {
  Lock lock{mutex_};
  while (!bytes.empty()) {
    answered_.wait(lock, [this] { return closed_ || outbox_.size() < kWindow; });
    if (closed_) break;
    const std::size_t count = std::min(bytes.size(), kWindow - outbox_.size());
    outbox_.insert(outbox_.end(), bytes.data(), bytes.data() + count);
    bytes = bytes.subspan(count);
    written_ += count;
    sendable_.notify_all();
  }
  return written_;
}

std::size_t Link::read(ByteSpan buffer, bool gives_up) {
  Lock lock{mutex_};
  std::size_t done = 0;
  while (done < buffer.size() && !(closed_ && inbox_.empty())) {
    if (!inbox_.empty()) {
      const auto count = std::min(std::ssize(inbox_), std::ssize(buffer.subspan(done)));
      std::copy(inbox_.begin(), inbox_.begin() + count, buffer.data() + done);
      inbox_.erase(inbox_.begin(), inbox_.begin() + count);
      done += count;
      if ((read_ + count) / kLargestPart != read_ / kLargestPart) sendable_.notify_all();
      read_ += count;
    } else if (!gives_up) {
      readable_.wait(lock);
    } else if (Clock::now() < heard_ + timeout_) {
      readable_.wait_until(lock, heard_ + timeout_);
    } else {
      shut();
    }
  }
  return done;
}

void Link::acknowledge() {
  const Lock lock{mutex_};
  acknowledged_here_ = read_;
  sendable_.notify_all();
}

bool Link::await_acknowledgement(std::uint64_t count) {
  Lock lock{mutex_};
  answered_.wait(lock, [&] { return closed_ || acknowledged_there_ >= count; });
  return !closed_;
}

std::optional<Instant> Link::vouched() const {
  const Lock lock{mutex_};
  return vouched_ == Instant{} ? std::nullopt : std::optional{vouched_};
}

void Link::close(const std::string& farewell) {
  constexpr std::size_t kLongestFarewell = 4 * kKiB;
  const Lock lock{mutex_};
  if (!closed_) own_farewell_ = farewell.substr(0, kLongestFarewell);
  shut();
}

void Link::shut() {
  closed_ = true;
  for (std::condition_variable* each : {&sendable_, &readable_, &answered_, &closing_})
    each->notify_all();
}

bool Link::await_closing(Instant until) {
  Lock lock{mutex_};
  return closing_.wait_until(lock, until, [this] { return closed_; });
}

std::string Link::farewell() const {
  const Lock lock{mutex_};
  return farewell_;
}

bool Link::is_closed() const {
  const Lock lock{mutex_};
  return closed_;
}

void Link::await_idleness() {
  Lock lock{mutex_};
  closing_.wait_for(lock, timeout_, [this] { return wires_ == 0; });
}

}  // namespace twinvm::standby
