#include "world/clocks.h"

#include <algorithm>

namespace twinvm::world {
namespace {

constexpr std::array<std::int64_t, 4> kContinued{CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,
                                                 CLOCK_BOOTTIME, CLOCK_PROCESS_CPUTIME_ID};

/// How far a coarse clock can lag behind the fine one whose offset it shares.
constexpr Duration kLongestTick = 10ms;

std::size_t offset_index(std::int64_t id) {
  if (id == CLOCK_MONOTONIC_COARSE) id = CLOCK_MONOTONIC;
  if (id == CLOCK_BOOTTIME_ALARM) id = CLOCK_BOOTTIME;
  return std::ranges::find(kContinued, id) - kContinued.begin();
}

}  // namespace

Reply Clocks::read(std::int64_t id, int replicas) {
  // A negative id would name one of the monitor's threads or descriptors.
  if (id < 0 || id > CLOCK_TAI) return {-EINVAL};
  timespec time{};
  if (id == CLOCK_PROCESS_CPUTIME_ID) {
    time = to_timespec(processor_time_.read(replicas));
  } else if (::clock_gettime(static_cast<clockid_t>(id), &time) < 0) {
    return {-errno};
  }
  const std::size_t index = offset_index(id);
  return {(to_duration(time) + (index < offsets_.size() ? offsets_[index].load() : 0ns)).count()};
}

Clocks::Readings Clocks::readings() {
  Readings readings{};
  for (std::size_t i = 0; i + 1 < readings.size(); ++i) {
    readings[i] = Duration{read(kContinued[i], 1).result};
  }
  // Only the guest's own reading says how many replicas there are.
  readings.back() = processor_time_.last_read() + offsets_.back().load();
  return readings;
}

void Clocks::continue_from(const Readings& readings) {
  for (std::size_t i = 0; i < readings.size(); ++i) {
    offsets_[i] = 0ns;
    offsets_[i] = readings[i] + kLongestTick - Duration{read(kContinued[i], 1).result};
  }
}

void Clocks::keep_ahead_of(std::int64_t id, Duration reading) {
  const std::size_t index = offset_index(id);
  if (index == offsets_.size()) return;
  const Duration behind = reading + kLongestTick - Duration{read(kContinued[index], 1).result};
  offsets_[index] = offsets_[index].load() + std::max(behind, 0ns);
}

Instant Clocks::own_time(Instant time) const {
  const Duration offset = offsets_.front();
  return time >= kNever - std::chrono::abs(offset) ? kNever : time - offset;
}

}  // namespace twinvm::world
