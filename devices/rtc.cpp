#include "devices/rtc.h"

#include <utility>

#include "devices/bits.h"

namespace twinvm::devices {
namespace {

namespace chrono = std::chrono;

enum Register : std::uint8_t {
  kSecond,
  kAlarmSecond,
  kMinute,
  kAlarmMinute,
  kHour,
  kAlarmHour,
  kWeekday,
  kDay,
  kMonth,
  kYear,
  kRates,
  kControl,
  kFlags,
  kValidity,
};

// In kRates.
constexpr std::uint8_t kUpdating = 0x80;
constexpr std::uint8_t kDividerInReset = 0x60;
constexpr std::uint8_t kUsualRates = 0x26;

// In kControl. The three events have the same bits in kFlags.
constexpr std::uint8_t kSetting = 0x80;
constexpr std::uint8_t kPeriodEvent = 0x40;
constexpr std::uint8_t kAlarmEvent = 0x20;
constexpr std::uint8_t kUpdateEvent = 0x10;
constexpr std::uint8_t kBinary = 0x04;
constexpr std::uint8_t kAllHours = 0x02;

constexpr std::uint8_t kInterruptFlag = 0x80;
constexpr std::uint8_t kBatteryGood = 0x80;
constexpr std::uint8_t kAfternoon = 0x80;
constexpr std::uint8_t kAnyValue = 0xc0;
constexpr Frequency kCrystal{32'768};

bool holds_time(std::uint8_t index) {
  return index == kSecond || index == kMinute || index == kHour ||
         (index >= kDay && index <= kYear) || index == Rtc::kCenturyIndex;
}

}  // namespace

Rtc::Rtc() {
  ram_[kRates] = kUsualRates;
  ram_[kControl] = kAllHours;
  ram_[kValidity] = kBatteryGood;
}

std::uint8_t Rtc::read(unsigned offset, WallTime now) {
  if (offset == 0) return all_ones(1);
  advance(now);
  if (index_ != kFlags) return ram_[index_];
  const std::uint8_t summary = interrupt() ? kInterruptFlag : 0;
  return summary | std::exchange(ram_[kFlags], 0);
}

void Rtc::write(unsigned offset, std::uint8_t value, WallTime now) {
  if (offset == 0) {
    index_ = value % ram_.size();  // The top bit masks an NMI source that this PC lacks.
    return;
  }
  if (index_ == kFlags || index_ == kValidity) return;
  advance(now);
  const bool was_running = running();
  if (index_ == kRates) value &= ~kUpdating;
  if (index_ == kControl && (value & kSetting) != 0) value &= ~kUpdateEvent;
  ram_[index_] = value;
  if (index_ == kControl && was_running) show_time(now);  // The format may have changed.
  if (running() && (!was_running || holds_time(index_))) adopt_time(now);
}

bool Rtc::interrupt() const { return (ram_[kFlags] & ram_[kControl]) != 0; }

void Rtc::advance(WallTime now) {
  if (now >= next_period()) ram_[kFlags] |= kPeriodEvent;
  if (now >= next_alarm()) ram_[kFlags] |= kAlarmEvent;
  if (now >= next_update()) ram_[kFlags] |= kUpdateEvent;
  seen_ = now;
  if (running()) show_time(now);
}

WallTime Rtc::deadline() const {
  if (interrupt()) return kNoDeadline;
  const auto enabled = [&](std::uint8_t event) { return (ram_[kControl] & event) != 0; };
  return std::min({enabled(kPeriodEvent) ? next_period() : kNoDeadline,
                   enabled(kAlarmEvent) ? next_alarm() : kNoDeadline,
                   enabled(kUpdateEvent) ? next_update() : kNoDeadline});
}

bool Rtc::oscillating() const { return (ram_[kRates] & kDividerInReset) != kDividerInReset; }

bool Rtc::running() const { return oscillating() && (ram_[kControl] & kSetting) == 0; }

chrono::sys_seconds Rtc::clock(WallTime now) const {
  return chrono::sys_seconds{chrono::floor<chrono::seconds>(now) + adjustment_};
}

void Rtc::show_time(WallTime now) {
  const auto midnight = chrono::floor<chrono::days>(clock(now));
  const chrono::year_month_day date{midnight};
  const chrono::hh_mm_ss time{clock(now) - midnight};
  ram_[kSecond] = encode(time.seconds().count());
  ram_[kMinute] = encode(time.minutes().count());
  ram_[kHour] = encode_hour(time.hours().count());
  ram_[kWeekday] = chrono::weekday{midnight}.c_encoding() + 1;
  ram_[kDay] = encode(unsigned{date.day()});
  ram_[kMonth] = encode(unsigned{date.month()});
  ram_[kYear] = encode(int{date.year()} % 100);
  ram_[kCenturyIndex] = encode(int{date.year()} / 100);
}

void Rtc::adopt_time(WallTime now) {
  const chrono::year year(
      static_cast<int>(decode(ram_[kCenturyIndex]) * 100 + decode(ram_[kYear])));
  const chrono::month month{std::clamp(decode(ram_[kMonth]), 1U, 12U)};
  const chrono::sys_seconds shown =
      chrono::sys_days{year / month / 1} + chrono::days{decode(ram_[kDay])} - chrono::days{1} +
      chrono::hours{decode_hour(ram_[kHour])} + chrono::minutes{decode(ram_[kMinute])} +
      chrono::seconds{decode(ram_[kSecond])};
  adjustment_ += shown - clock(now);
}

WallTime Rtc::next_update() const {
  if (!seen_ || !running()) return kNoDeadline;
  return chrono::floor<chrono::seconds>(*seen_) + 1s;
}

WallTime Rtc::next_alarm() const {
  if (!seen_ || !running()) return kNoDeadline;
  const auto matches = [&](Register alarm, std::uint8_t value) {
    return (ram_[alarm] & kAnyValue) == kAnyValue || ram_[alarm] == value;
  };
  const chrono::sys_seconds first = clock(*seen_) + 1s;
  // Skips whole hours and minutes that cannot match. A field that never does ends the search.
  for (chrono::sys_seconds when = first; when < first + chrono::days{1};) {
    const chrono::hh_mm_ss time{when - chrono::floor<chrono::days>(when)};
    if (!matches(kAlarmHour, encode_hour(time.hours().count()))) {
      when = chrono::floor<chrono::hours>(when) + 1h;
    } else if (!matches(kAlarmMinute, encode(time.minutes().count()))) {
      when = chrono::floor<chrono::minutes>(when) + 1min;
    } else if (matches(kAlarmSecond, encode(time.seconds().count()))) {
      return next_update() + (when - first);
    } else if (matches(kAlarmSecond, encode(decode(ram_[kAlarmSecond]) % 60))) {
      when += 1s;
    } else {
      break;
    }
  }
  return kNoDeadline;
}

WallTime Rtc::next_period() const {
  const unsigned rate = field(ram_[kRates], 0, 4);
  if (!seen_ || !oscillating() || rate == 0) return kNoDeadline;
  // Rates 1 and 2 repeat 8 and 9.
  const std::uint64_t period = 1U << (rate <= 2 ? rate + 6 : rate - 1);
  return kCrystal.time_of(round_up(kCrystal.ticks_in(*seen_) + 1, period));
}

std::uint8_t Rtc::encode(unsigned value) const {
  return (ram_[kControl] & kBinary) != 0 ? value : to_bcd(value);
}

unsigned Rtc::decode(std::uint8_t value) const {
  return (ram_[kControl] & kBinary) != 0 ? value : from_bcd(value);
}

std::uint8_t Rtc::encode_hour(unsigned hour) const {
  if ((ram_[kControl] & kAllHours) != 0) return encode(hour);
  return encode((hour + 11) % 12 + 1) | (hour >= 12 ? kAfternoon : 0);
}

unsigned Rtc::decode_hour(std::uint8_t value) const {
  if ((ram_[kControl] & kAllHours) != 0) return decode(value);
  return decode(value & ~kAfternoon) % 12 + ((value & kAfternoon) != 0 ? 12 : 0);
}

}  // namespace twinvm::devices
