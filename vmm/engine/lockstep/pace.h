#pragma once

#include <atomic>
#include <cmath>
#include <optional>

#include "base/health/interval_tuner.h"

namespace twinvm {

/// As an interval: whichever wastes least.
constexpr Duration kAutoInterval{};
constexpr Duration kUsualInterval = 100ms;

/// How long an epoch is, and how long the follower may take. Epochs shrink when faults are
/// frequent, so that some still get through. The leader makes the calls that say so, and the
/// follower or recovery the others.
class Pace {
 public:
  /// `patience` is 1 on a host that runs guests at a steady speed.
  Pace(Duration interval, unsigned patience)
      : host_patience(patience), given_(interval), patience_(patience) {}

  const unsigned host_patience;
  /// A standby gets no waypoints, so it lags by up to an epoch.
  bool may_have_standby = false;

  /// There are no waypoints, or they look like earlier points, so that it stops too soon.
  std::atomic<bool> follower_lags = false;
  /// It has missed one in this epoch, as it would after a fault.
  std::atomic<bool> follower_is_lost = false;

  // The leader sets these.
  std::atomic<Duration> checkpoint_cost{};  ///< Of the next, as far as can be told.
  std::atomic<bool> reads_code = false;     ///< The guest seemed to be reading its own.

  bool is_automatic() const { return given_ == kAutoInterval; }
  /// Checkpoints protect work and not output, so they get a small share of the time unless there
  /// are faults, or the follower needs them to keep up.
  Duration interval() const {
    constexpr int kShare = 64, kShareWhenBehind = 8, kShareWithStandby = 16;
    constexpr Duration kBearableLag = 400ms;
    if (!is_automatic()) return given_;
    const Duration cost = checkpoint_cost;
    const int share = follower_lags ? kShareWhenBehind : kShare;
    Duration longest = std::max(share * cost, kUsualInterval);
    if (may_have_standby)
      longest = std::min(longest, std::max(kShareWithStandby * cost, kBearableLag));
    // The follower spends about as much on a checkpoint again, and is the one to be waited for.
    return std::min(longest, tuner_.best(2 * cost));
  }
  unsigned patience() const { return patience_; }
  /// Rollbacks since the guest last got further than it had been.
  unsigned failures() const { return failures_; }
  /// Those of them for which the leader found no site.
  unsigned stalls() const { return stalls_; }
  void on_stall() { ++stalls_; }
  /// Whether the guest has yet to get well past the point of its last rollback.
  bool is_redoing() const { return to_redo_ > 0s; }
  /// Whether more than one has been shown in the last few seconds of work.
  bool faults_are_frequent() const { return recent_faults_ >= 1.5; }
  /// Faults strike during checkpoints too, so very short epochs help only when all others fail.
  bool is_desperate() const { return failures_ >= 6; }

  /// For the leader. On an emulated host it may exceed the interval.
  Duration epoch() const {
    constexpr Duration kShortestOfUse = 5ms;
    const Duration whole = interval(), cost = checkpoint_cost;
    const Duration epoch =
        std::max(kShortestEpoch, std::chrono::duration_cast<Duration>(whole * part_.load()));
    if (is_desperate()) return epoch;
    return std::max({epoch, std::min(std::max(2 * cost, kShortestOfUse), whole),
                     std::min(cost, whole) * host_patience});
  }

  /// For the leader. A follower that reads the jump to its probe never arrives, and a stretch that
  /// ends in an exit needs no probe. So this is how long a guest that reads code is waited for. If
  /// that was in vain, or a fault may be the reason, only every third try waits, and ever longer.
  Duration wait_for_exit() const {
    constexpr unsigned kMostDoublings = 20;
    if (misreads_ == 0) return recent_faults_ < 0.5 ? 1s * host_patience : 0s;
    return misreads_ % 3 == 0 ? kUsualInterval * (1 << std::min(+misreads_, kMostDoublings)) : 0s;
  }

  /// What a replica with a probe is all but sure to need at most.
  Duration likely(Duration leader_time) const {
    constexpr double kMargin = 1.5;
    return std::chrono::duration_cast<Duration>(leader_time * (kMargin * slowdown_)) +
           2ms * patience();
  }
  /// A missed rendezvous costs most while the follower uses up its budget. Once faults have been
  /// shown to be frequent, a needless rollback is the lesser evil, and this is the most to allow.
  Duration hurried(Duration leader_time) const {
    return may_hurry_ && faults_are_frequent() ? likely(leader_time) : Duration::max();
  }
  void set_may_hurry(bool may) { may_hurry_ = may; }

  void on_arrival(Duration spent, Duration leader_time) {
    constexpr double kKept = 0.8;
    const double slowdown = to_seconds(spent) / to_seconds(leader_time + 1ms);
    slowdown_ = std::max(slowdown, 1 + (slowdown_ - 1) * kKept);
  }

  /// A new checkpoint. On a slow host an epoch can be over before the guest has run, so it takes a
  /// row of those that have not `moved` to show that it is well, and spinning.
  void on_commit(Duration work, bool moved) {
    constexpr unsigned kSpinning = 16;
    constexpr Duration kMemory = 5s;
    if (!moved && ++standstills_ < kSpinning) return;
    tuner_.on_checkpoint(work);
    // With halving on failure, this settles where about one epoch in eight fails.
    part_ = std::min(1.0, part_ * 1.1);
    const double kept = std::exp(-to_seconds(work) / to_seconds(kMemory));
    recent_faults_ = recent_faults_ * kept;
    slowness_ *= kept;
    patience_ = host_patience * (1 + static_cast<unsigned>(std::lround(slowness_)));
    misreads_ -= misreads_ != 0 ? 1 : 0;
    to_redo_ -= work;
    failures_ = stalls_ = 0;
  }

  /// The follower was sound, and needed more than it was given.
  void on_slow() {
    constexpr double kMostSlowness = 15;
    slowness_ = std::min(2 * slowness_ + 1, kMostSlowness);
    patience_ = host_patience * (1 + static_cast<unsigned>(std::lround(slowness_)));
  }

  /// A follower that was hurried has not `shown` that there was a fault.
  void on_rollback(Duration lost, bool shown) {
    tuner_.on_fault(lost, epoch());
    // The tuner has heard of a single fault, and needs no help with it.
    if (!is_automatic() || failures_ != 0) {
      part_ =
          std::max(part_ / 2, std::min(1.0, to_seconds(kShortestEpoch) / to_seconds(interval())));
    }
    follower_is_lost = false;
    recent_faults_ += shown && failures_ == 0 ? 1 : 0;
    misreads_ += reads_code ? 1 : 0;
    to_redo_ = lost * 3 / 2;
    standstills_ = 0;
    ++failures_;
  }

  /// The cause of the failures is gone, though the next may be only an instruction away.
  void on_rewrite() { failures_ = 0; }

 private:
  static constexpr Duration kShortestEpoch = 1ms;

  const Duration given_;
  ras::IntervalTuner tuner_;
  std::atomic<double> part_ = 1;  ///< Of the interval, that an epoch lasts.
  std::atomic<unsigned> patience_;
  std::atomic<unsigned> failures_ = 0;
  std::atomic<unsigned> stalls_ = 0;
  std::atomic<unsigned> misreads_ = 0;  ///< Rollbacks while the guest read code, less commits.
  unsigned standstills_ = 0;
  bool may_hurry_ = false;
  Duration to_redo_{};
  std::atomic<double> recent_faults_ = 0;
  double slowness_ = 0;  ///< Of this host, beyond what is expected of it.
  double slowdown_ = 1;  ///< Of the follower with a probe, at worst.
};

}  // namespace twinvm
