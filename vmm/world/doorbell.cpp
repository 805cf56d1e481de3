#include "world/doorbell.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/error.h"

namespace twinvm::world {
namespace {

Fd make_event() { return Fd{checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")}; }

}  // namespace

// The first is made now, before the guest can have used up the descriptors.
Doorbell::Doorbell() { spare_.push_back(make_event()); }

void Doorbell::ring() {
  const std::scoped_lock lock{mutex_};
  for (const Fd& event : listening_) ::eventfd_write(event.get(), 1);
}

Doorbell::Sleeper::Sleeper(Doorbell& bell) : bell_(bell) {
  const std::scoped_lock lock{bell.mutex_};
  if (bell.spare_.empty()) bell.spare_.push_back(make_event());
  event_ = bell.spare_.begin();
  bell.listening_.splice(bell.listening_.end(), bell.spare_, event_);
}

Doorbell::Sleeper::~Sleeper() {
  const std::scoped_lock lock{bell_.mutex_};
  bell_.spare_.splice(bell_.spare_.end(), bell_.listening_, event_);
}

void Doorbell::Sleeper::sleep(Instant limit, std::vector<pollfd> descriptors) {
  descriptors.push_back({.fd = event_->get(), .events = POLLIN});
  const Instant now = Clock::now();
  const timespec timeout = to_timespec(std::max(limit, now) - now);
  ::ppoll(descriptors.data(), descriptors.size(), limit == kNever ? nullptr : &timeout, nullptr);
  eventfd_t rings = 0;
  if (descriptors.back().revents != 0) ::eventfd_read(event_->get(), &rings);
}

}  // namespace twinvm::world
