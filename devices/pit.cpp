#include "devices/pit.h"

#include <utility>

#include "devices/bits.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

constexpr unsigned kCommandOffset = 3;
constexpr unsigned kSpeakerChannel = 2;
constexpr unsigned kReadBack = 3;
constexpr std::uint8_t kReadBackSkipsCount = 0x20;
constexpr std::uint8_t kReadBackSkipsStatus = 0x10;

constexpr std::uint8_t kControlMask = 0x3f;
constexpr std::uint8_t kControlBcd = 0x01;
constexpr std::uint8_t kStatusNoCount = 0x40;
constexpr std::uint8_t kStatusOutput = 0x80;

constexpr std::uint8_t kSpeakerWritable = 0x0f;
constexpr std::uint8_t kSpeakerGate = 0x01;
constexpr std::uint8_t kSpeakerRefresh = 0x10;
constexpr std::uint8_t kSpeakerOutput = 0x20;
constexpr std::uint64_t kRefreshTicks = 18;

enum class Access { latch, low, high, both };
Access access_of(std::uint8_t control) { return static_cast<Access>(field(control, 4, 2)); }

}  // namespace

bool Pit::claims(std::uint16_t port) { return kPitPorts.contains(port) || port == kSpeakerPort; }

std::uint8_t Pit::read(std::uint16_t port, GuestTime now) {
  if (port == kSpeakerPort) {
    const bool refresh = bit(kFrequency.ticks_in(now) / kRefreshTicks, 0);
    return speaker_ | (refresh ? kSpeakerRefresh : 0) |
           (channels_[kSpeakerChannel].output(now) ? kSpeakerOutput : 0);
  }
  const unsigned offset = port - kPitPorts.first;
  return offset < channels_.size() ? channels_[offset].read(now) : all_ones(1);
}

void Pit::write(std::uint16_t port, std::uint8_t value, GuestTime now) {
  const unsigned offset = port - kPitPorts.first;
  if (port == kSpeakerPort) speaker_ = value & kSpeakerWritable;
  channels_[kSpeakerChannel].set_gate((speaker_ & kSpeakerGate) != 0, now);
  if (offset == kCommandOffset) command(value, now);
  if (offset < channels_.size()) channels_[offset].write(value, now);

  // An edge that is already due has happened, whatever the guest programs afterwards.
  if (deadline_ > now) deadline_ = channels_[0].next_rise(now);
}

bool Pit::advance(GuestTime now) {
  if (now < deadline_) return false;
  deadline_ = std::max(channels_[0].next_rise(now), now + kShortestPeriod);
  return true;
}

void Pit::command(std::uint8_t value, GuestTime now) {
  const unsigned selected = field(value, 6, 2);
  if (selected == kReadBack) {
    for (unsigned index = 0; index < channels_.size(); ++index) {
      if (!bit(value, index + 1)) continue;
      if ((value & kReadBackSkipsCount) == 0) channels_[index].latch_count(now);
      if ((value & kReadBackSkipsStatus) == 0) channels_[index].latch_status(now);
    }
  } else if (access_of(value) == Access::latch) {
    channels_[selected].latch_count(now);
  } else {
    channels_[selected].program(value);
  }
}

void Pit::Channel::program(std::uint8_t control) {
  const bool gate = gate_;
  *this = {};
  gate_ = gate;
  control_ = control & kControlMask;
}

void Pit::Channel::latch_count(GuestTime now) {
  if (!latched_count_) latched_count_ = count(now);
}

void Pit::Channel::latch_status(GuestTime now) {
  if (latched_status_) return;
  latched_status_ = control_ | (counting_ ? 0 : kStatusNoCount) | (output(now) ? kStatusOutput : 0);
}

std::uint8_t Pit::Channel::read(GuestTime now) {
  if (latched_status_) return *std::exchange(latched_status_, std::nullopt);
  const std::uint16_t value = latched_count_.value_or(count(now));
  const Access access = access_of(control_);
  const bool high = access == Access::high || read_high_;
  read_high_ = access == Access::both && !high;
  if (!read_high_) latched_count_.reset();
  return field(value, high ? 8 : 0, 8);
}

void Pit::Channel::write(std::uint8_t value, GuestTime now) {
  const Access access = access_of(control_);
  if (access == Access::both && !low_byte_) {
    low_byte_ = value;
    if (mode() == Mode::terminal_count) counting_ = false;
    return;
  }
  const unsigned written = access == Access::low ? value : value << 8 | low_byte_.value_or(0);
  low_byte_.reset();
  period_ = (control_ & kControlBcd) != 0 ? from_bcd(written) : written;
  if (period_ == 0) period_ = modulus();
  if (!waits_for_trigger()) start(now);
}

void Pit::Channel::set_gate(bool level, GuestTime now) {
  if (level == gate_) return;
  if (!waits_for_trigger()) {
    ticks_before_ = ticks(now);
    started_ = now;
  }
  gate_ = level;
  const bool resumes = mode() == Mode::terminal_count || mode() == Mode::strobe;
  if (level && !resumes && period_ != 0) start(now);
}

bool Pit::Channel::output(GuestTime now) const {
  if (!counting_) return mode() != Mode::terminal_count;
  const std::uint64_t elapsed = ticks(now);
  switch (mode()) {
    case Mode::terminal_count:
    case Mode::one_shot: return elapsed >= period_;
    case Mode::rate: return !gate_ || elapsed % period_ != period_ - 1;
    case Mode::square_wave: return !gate_ || elapsed % period_ < (period_ + 1) / 2;
    default: return elapsed != period_;
  }
}

// Only for channel 0, whose gate is always high.
GuestTime Pit::Channel::next_rise(GuestTime now) const {
  if (!counting_) return kNoDeadline;
  const std::uint64_t elapsed = ticks(now);
  std::uint64_t rise = period_;
  if (mode() == Mode::rate || mode() == Mode::square_wave) rise = round_up(elapsed + 1, period_);
  if (mode() == Mode::strobe) ++rise;
  return rise > elapsed ? started_ + kFrequency.time_of(rise) : kNoDeadline;
}

Pit::Channel::Mode Pit::Channel::mode() const {
  // 6 and 7 are other names for 2 and 3.
  const unsigned number = field(control_, 1, 3);
  return static_cast<Mode>(number < 6 ? number : number - 4);
}

bool Pit::Channel::waits_for_trigger() const {
  return mode() == Mode::one_shot || mode() == Mode::triggered_strobe;
}

std::uint32_t Pit::Channel::modulus() const {
  return (control_ & kControlBcd) != 0 ? 10'000 : 0x1'0000;
}

void Pit::Channel::start(GuestTime now) {
  started_ = now;
  ticks_before_ = 0;
  counting_ = true;
}

std::uint64_t Pit::Channel::ticks(GuestTime now) const {
  if (!counting_) return 0;
  return ticks_before_ + (paused() ? 0 : kFrequency.ticks_in(now - started_));
}

std::uint16_t Pit::Channel::count(GuestTime now) const {
  if (period_ == 0) return 0;
  const std::uint64_t elapsed = ticks(now);
  std::uint32_t left = period_ + modulus() - elapsed % modulus();
  if (mode() == Mode::rate) left = period_ - elapsed % period_;
  // A square wave counts down by twos, once for each half.
  if (mode() == Mode::square_wave) {
    left = round_down(period_, 2) - elapsed % period_ % ((period_ + 1) / 2) * 2;
  }
  left %= modulus();
  return (control_ & kControlBcd) != 0 ? to_bcd(left) : left;
}

}  // namespace twinvm::devices
