#include "backends/nested/wire.h"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "base/seal.h"

namespace twinvm::nested {

Wire::Wire(Fd stream, Receiver receiver)
    : stream_(std::move(stream)), receiver_(std::move(receiver)) {
  checked(::fcntl(stream_.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

Checksum Wire::sum_of(FrameType type, ChannelId channel, ByteView payload) {
  return checksum(payload, checksum(bytes_of(channel), static_cast<Checksum>(type)));
}

void Wire::send(FrameType type, ChannelId channel, ByteView payload) {
  const auto size = static_cast<std::uint32_t>(payload.size());
  const Header header{type, channel, size, size, sum_of(type, channel, payload)};
  for (const ByteView part : {bytes_of(header), payload}) {
    outgoing_.insert(outgoing_.end(), part.begin(), part.end());
  }
}

void Wire::watch(Poller& poller) {
  write();
  poller.watch(stream_.get(), POLLIN | (outgoing_.empty() ? 0 : POLLOUT), [this](int) { read(); });
}

void Wire::flush() {
  checked(::fcntl(stream_.get(), F_SETFL, 0), "fcntl");
  write();
}

void Wire::write() {
  std::size_t sent = 0;
  while (sent < outgoing_.size()) {
    const ssize_t count = ::write(stream_.get(), &outgoing_[sent], outgoing_.size() - sent);
    if (count <= 0) break;  // Reading tells whether it is full or broken.
    sent += count;
  }
  outgoing_.erase(outgoing_.begin(), outgoing_.begin() + sent);
}

void Wire::read() {
  std::array<std::uint8_t, 64 * kKiB> block;
  ssize_t count = 0;
  while ((count = ::read(stream_.get(), block.data(), block.size())) > 0) {
    incoming_.insert(incoming_.end(), block.begin(), block.begin() + count);
  }
  broken_ = count == 0 || (errno != EAGAIN && errno != EINTR);

  ByteView rest = incoming_;
  while (rest.size() >= sizeof(Header)) {
    const auto header = load<Header>(rest);
    if (header.size != header.size_again) throw LostCopy{"relay"};
    if (!fits(sizeof header, header.size, rest.size())) break;
    const ByteView payload = rest.subspan(sizeof header, header.size);
    if (sum_of(header.type, header.channel, payload) != header.sum) throw LostCopy{"relay"};
    receiver_(header.type, header.channel, payload);
    rest = rest.subspan(sizeof header + header.size);
  }
  incoming_.erase(incoming_.begin(), incoming_.end() - rest.size());
}

}  // namespace twinvm::nested
