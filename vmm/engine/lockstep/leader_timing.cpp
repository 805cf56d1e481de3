// When the leader stops the guest, and what for.

#include <algorithm>
#include <cmath>

#include "base/usage.h"
#include "engine/lockstep/leader.h"

namespace twinvm {

std::optional<Ending> Leader::wanted_ending() const {
  if (ending_ || !shared_.script.empty()) return std::nullopt;
  if (replica_.platform().outcome()) return Ending::guest;
  if (shared_.phases.now() == Phase::regrouping) return Ending::pause;
  const Shared::Goal goal = shared_.goal;
  if (goal == Shared::Goal::run) return std::nullopt;
  return goal == Shared::Goal::release ? Ending::release : Ending::pause;
}

/// In a replay the World is ahead of the guest, so the two could not be saved together.
bool Leader::wants_visit() const {
  return shared_.visit_asked.load() > visit_staged_ && shared_.script.empty();
}

Instant Leader::checkpoint_time() {
  if (ending_) return kNever;
  if (wanted_ending() || wants_visit()) return {};
  // What a checkpoint will cost is worth finding out only when one seems due.
  const Instant planned = planned_checkpoint();
  const Instant now = Clock::now();
  return planned <= now && count_logged_pages(now) ? planned_checkpoint() : planned;
}

Instant Leader::planned_checkpoint() {
  const Pace& pace = shared_.pace;
  if (log_is_full()) return {};
  if (!replica_.turn()) return epoch_bytes_ == 0 ? kNever : epoch_began_ + pace.epoch();
  const Duration epoch = pace.follower_is_lost && pace.is_automatic() ? 0s : pace.epoch();
  return std::max(epoch_began_ + epoch, fair_share_ends());
}

/// False if that has only just been done.
bool Leader::count_logged_pages(Instant now) {
  // To hash it and copy it to memory that was never touched.
  constexpr Duration kPerPage = 1500ns;
  if (!shared_.pace.is_automatic() || now < std::max(counted_, epoch_began_) + kTimeSlice)
    return false;
  counted_ = now;
  logged_pages_ = side_.sums.touched().count();
  const std::int64_t more =
      static_cast<std::int64_t>(logged_pages_ - std::min(logged_pages_, last_pages_));
  shared_.pace.checkpoint_cost = last_cost_ + more * kPerPage;
  return true;
}

/// The log may also have the memory that the image would take up with this checkpoint.
bool Leader::log_is_full() const {
  constexpr std::size_t kAlways = 16 * kMiB;
  const std::size_t written = logged_pages_ * kPageSize;
  return epoch_bytes_ >
         kAlways + written / 8 + written - std::min<std::size_t>(written, shared_.image_bytes);
}

/// Each wait for the follower costs as much as waypoints are apart, and each waypoint costs too.
/// The sum is least at the square root of that cost times the time between waits.
Instant Leader::waypoint_time() const {
  constexpr double kCost = 300e-6;
  constexpr Duration kShortest = 2ms;
  const Pace& pace = shared_.pace;
  // The probe may be why the last try failed, if the guest reads its own code.
  if (!shared_.waypoints || !shared_.checks || ending_ || finder_.reads_code() || pace.reads_code ||
      pace.failures() != 0)
    return kNever;
  const std::chrono::duration<double> best{
      std::sqrt(kCost * to_seconds(std::max(between_waits_, marked_ - waited_)))};
  return marked_ +
         std::clamp(std::chrono::duration_cast<Duration>(best), kShortest, kUsualInterval) *
             pace.host_patience;
}

/// However short the interval or busy the host, the guest runs for as long as a checkpoint takes.
Instant Leader::fair_share_ends() {
  if (staging_time_ == 0s || shared_.pace.is_desperate()) return {};
  const Duration owed = staging_time_ - (thread_cpu_time() - work_began_);
  if (owed <= 0s) staging_time_ = {};
  return owed <= 0s ? Instant{} : Clock::now() + owed;
}

Instant Leader::rendezvous_time() {
  Instant checkpoint = checkpoint_time();
  if (checkpoint == kNever) return kNever;
  const Pace& pace = shared_.pace;
  if (finder_.reads_code() && checkpoint != Instant{}) {
    checkpoint = std::max(checkpoint, epoch_began_ + pace.wait_for_exit());
  }
  const bool of_use = replica_.vcpu().interrupts_enabled() || replica_.contended();
  if (!attention_since_ || !of_use) return checkpoint + kGrace;
  count_logged_pages(Clock::now());
  // Timer ticks come late rather than take more than a fifth of the time. Passing a program's turn
  // on is less urgent still, and the next exit does it for nothing.
  const bool only_for_turn = !shared_.booted && replica_.contended() && !shared_.host.has_events();
  const Instant rested = epoch_began_ + std::max(only_for_turn ? 16U : 4U, pace.host_patience) *
                                            pace.checkpoint_cost.load();
  return std::min(checkpoint, std::max({*attention_since_, rested, fair_share_ends()})) + kGrace;
}

/// When to see whether the platform wants attention, if no exit comes first.
Instant Leader::next_look(Instant now) {
  if (next() != nullptr) return kNever;
  if (attention_since_) return now + std::max(kGrace, (now - *attention_since_) / 4);
  const Instant soonest = now + kGrace;
  const Instant turn = replica_.contended() ? std::max(attended_ + kTimeSlice, soonest) : kNever;
  if (replica_.platform().has_pending(*replica_.turn())) return now + 1ms;
  return shared_.host.has_events() ? soonest : std::min(turn, attention_.next_look(soonest));
}

}  // namespace twinvm
