#include "world/net/header_relay.h"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "base/poller.h"

namespace twinvm::net {

HeaderRelay::HeaderRelay(Fd tap, std::size_t header_size, Fd frames)
    : tap_(std::move(tap)), header_size_(header_size), frames_(std::move(frames)) {
  thread_ = std::thread{[this] {
    sigset_t all;  // Signals are the guest's.
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    relay();
  }};
}

HeaderRelay::~HeaderRelay() {
  ::shutdown(frames_.get(), SHUT_RD);
  thread_.join();
}

// With no offloads every header is all zeros. As on a wire, a frame that finds no room is lost.
void HeaderRelay::relay() {
  constexpr std::size_t kRoomForAnyFrame = 68 * kKiB;
  Bytes packet(header_size_ + kRoomForAnyFrame);
  const ByteSpan frame = ByteSpan{packet}.subspan(header_size_);
  for (bool open = true; open;) {
    Poller poller;
    poller.watch(frames_.get(), POLLIN | POLLRDHUP, [&](int events) {
      const ssize_t size = ::recv(frames_.get(), frame.data(), frame.size(), MSG_DONTWAIT);
      open = size > 0 || (events & (POLLRDHUP | POLLHUP)) == 0;
      if (size <= 0) return;
      std::fill_n(packet.begin(), header_size_, 0);
      [[maybe_unused]] const auto written = ::write(tap_.get(), packet.data(), header_size_ + size);
    });
    poller.watch(tap_.get(), POLLIN, [&](int events) {
      // The device was deleted. Poll ignores the -1 that is left.
      if ((events & POLLIN) == 0) tap_ = {};
      const ssize_t size = ::read(tap_.get(), packet.data(), packet.size());
      if (std::cmp_less_equal(size, header_size_)) return;
      ::send(frames_.get(), frame.data(), size - header_size_, MSG_DONTWAIT | MSG_NOSIGNAL);
    });
    poller.wait_until();
  }
}

}  // namespace twinvm::net
