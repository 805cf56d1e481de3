#include "base/poller.h"

#include <cerrno>

#include "base/error.h"

namespace twinvm {

void Poller::watch(int fd, int events, Handler handler) {
  watched_.push_back({.fd = fd, .events = static_cast<short>(events)});
  handlers_.push_back(std::move(handler));
}

void Poller::wait_until(Instant deadline) {
  const timespec left = to_timespec(std::max(deadline - Clock::now(), Duration{}));
  if (::ppoll(watched_.data(), watched_.size(), deadline == kNever ? nullptr : &left, nullptr) <
      0) {
    if (errno == EINTR) return;
    fail_errno("poll");
  }
  for (std::size_t i = 0; i < watched_.size(); ++i) {
    if (watched_[i].revents != 0) handlers_[i](watched_[i].revents);
  }
}

}  // namespace twinvm
