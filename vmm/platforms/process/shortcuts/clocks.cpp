// The shortcut for clocks. A process that keeps reading one is leased a reading for a number of
// calls. What it sees is never ahead of the real clock.

#include <atomic>

#include "platforms/process/shortcuts/shortcuts.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {

void Shortcuts::note_reading(Process& process, const cpu::Registers& regs, Shortcut shortcut,
                             clockid_t clock) {
  // A lease is meant to be used up in this time, and is ended after the second if it is not.
  constexpr Duration kSpan = 200us, kLongest = 1ms;
  constexpr std::int64_t kMostReadings = 1024;
  constexpr std::array kLeased{CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,
                               CLOCK_BOOTTIME};

  Habits& habits = process.habits;
  if (regs.rax != 0 || std::ranges::count(kLeased, clock) == 0) return;
  habits.readings.rise();
  if (habits.readings.level < Habits::Heat::kHot - 1) return;

  const Instant now = monotonic_now(tree_.world);
  const Duration each = (now - std::exchange(habits.last_reading, now)) / (habits.limit + 1);
  if (!habits.readings.is_hot()) return;
  habits.limit =
      std::min<std::int64_t>({kSpan / std::max(each, 1ns), 2 * habits.limit + 2, kMostReadings});
  if (habits.limit < 2) {
    habits.readings = {};
    habits.limit = habits.clocks = 0;
    return;
  }
  if (!plant(process.memory(), shortcut, VirtualAddress{regs.rip}) || !take_over(process)) {
    return habits.readings.give_up();
  }

  habits.clocks |= 1U << clock;
  for (const clockid_t id : kLeased) {
    if ((habits.clocks >> id & 1) == 0) continue;
    const Duration time =
        id == CLOCK_MONOTONIC ? now.time_since_epoch() : read_clock(tree_.world, id);
    if (time % 1s + Duration{habits.limit} >= 1s) return;  // A routine does not carry.
    control().times.at(id) = to_timespec(time);
  }
  control().tickets = 0;
  control().limit = habits.limit;
  control().clocks = habits.clocks;
  lease_ = now + kLongest;
}

void Shortcuts::end_lease() {
  if (!std::exchange(lease_, std::nullopt)) return;
  std::atomic_ref{control().clocks} = 0;
  Habits& habits = owner().habits;
  const std::uint32_t used = std::min(std::atomic_ref{control().tickets}.load(), habits.limit);
  habits.limit = used;
  if (used == 0) habits.readings.add(-Habits::Heat::kHot);
}

Instant Shortcuts::lease_end() const {
  return lease_ && seen_control().tickets < seen_control().limit ? *lease_ : kNever;
}

void Shortcuts::limit_lease(std::uint32_t uses) {
  if (lease_) control().limit = std::min(control().limit, uses);
}

}  // namespace twinvm::process
