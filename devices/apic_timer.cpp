#include "devices/apic_timer.h"

#include "devices/bits.h"

namespace twinvm::devices {
namespace {

constexpr std::uint32_t kDivideMask = 0b1011;

}  // namespace

bool ApicTimer::advance(GuestTime now, bool periodic) {
  if (now < expiry_) return false;
  if (periodic) {
    const Duration period = initial_count_ * tick();
    expiry_ = now + period - (now - expiry_) % period;
    quiet_until_ = now + kShortestPeriod;
  } else {
    expiry_ = kNoDeadline;
  }
  return true;
}

GuestTime ApicTimer::deadline() const { return std::max(expiry_, quiet_until_); }

std::uint32_t ApicTimer::current_count(GuestTime now) const {
  if (expiry_ == kNoDeadline) return 0;
  return (expiry_ - now + tick() - 1ns) / tick();
}

void ApicTimer::start(std::uint32_t count, GuestTime now) {
  initial_count_ = count;
  expiry_ = count == 0 ? kNoDeadline : now + count * tick();
  quiet_until_ = now;
}

void ApicTimer::configure_divider(std::uint32_t value, GuestTime now) {
  const std::uint32_t left = current_count(now);
  divide_configuration_ = value & kDivideMask;
  if (left != 0) expiry_ = now + left * tick();
}

Duration ApicTimer::tick() const {
  // The codes 0 to 6 divide by 2 to 128, and 7 by one.
  const unsigned code = field(divide_configuration_, 0, 2) | field(divide_configuration_, 3, 1)
                                                                 << 2;
  return kBusFrequency.time_of(1U << (code + 1) % 8);
}

}  // namespace twinvm::devices
