#include "platforms/pc/guest_clock.h"

namespace twinvm::pc {
namespace {

Duration ask(World& world, clockid_t clock) {
  return Duration{world.call({.op = Op::clock, .args = {clock}}).result};
}

}  // namespace

void GuestClock::start(World& world) {
  origin_ = ask(world, CLOCK_MONOTONIC);
  wall_origin_ = ask(world, CLOCK_REALTIME);
}

devices::GuestTime GuestClock::read(World& world) {
  const Duration now = ask(world, CLOCK_MONOTONIC);
  // The World's clock starts afresh if the guest moves to another host.
  origin_ = std::min(origin_, now - last_);
  return last_ = now - origin_;
}

devices::GuestTime GuestClock::guest_time(devices::WallTime time) const {
  return time == devices::kNoDeadline ? time : time - wall_origin_;
}

Instant GuestClock::instant(devices::GuestTime time) const {
  return time == devices::kNoDeadline ? kNever : Instant{origin_ + time};
}

}  // namespace twinvm::pc
