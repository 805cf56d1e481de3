#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "base/health/interval_tuner.h"

namespace twinvm {

/// As an interval: whichever wastes least.
constexpr Duration kAutoInterval{};
constexpr Duration kUsualInterval = 100ms;

/// How long an epoch is, and how patient the replicas are with each other. Epochs shrink when
/// faults are frequent, so that some still get through.
class Pace {
 public:
  static constexpr Duration kShortestEpoch = 1ms;

  /// `patience` is 1 on a host that runs guests at a steady speed.
  Pace(Duration interval, unsigned patience) : usual_patience_(patience), patience_(patience) {
    if (interval == kAutoInterval) interval = tuner_.emplace().best();
    epoch_ = interval_ = interval;
  }

  Duration interval() const { return interval_; }

  /// A checkpoint takes time in which faults strike too, so an epoch much shorter than that is only
  /// worth having when longer ones keep failing. On an emulated host it may exceed the interval.
  Duration epoch() const {
    constexpr unsigned kDesperateAt = 6;
    constexpr Duration kShortestOfUse = 5ms;
    if (outlasts_reading())
      return kUsualInterval * (1 << std::min(misread_.load(), kMostDoublings));
    if (failures_ >= kDesperateAt) return epoch_;
    const Duration least = std::min(std::max(2 * checkpoint_cost(), kShortestOfUse), interval());
    return std::max({epoch_.load(), least, stretched_epoch(),
                     std::min(checkpoint_cost(), interval()) * usual_patience_});
  }

  Duration checkpoint_cost() const { return checkpoint_cost_; }
  void set_checkpoint_cost(Duration cost) { checkpoint_cost_ = cost; }

  void set_changed_pages(std::int64_t count) { changed_pages_ = count; }

  /// Whether the guest seemed to be reading its own code at the last rendezvous.
  bool reads_code() const { return reads_code_; }
  void set_reads_code(bool reads) { reads_code_ = reads; }

  unsigned usual_patience() const { return usual_patience_; }
  unsigned patience() const { return patience_; }

  /// A missed rendezvous costs most of all while the follower uses up its budget, which is generous
  /// so that a sound replica never does. When faults are frequent, a needless rollback is the
  /// lesser evil. This is then the most to allow, going by how long arrivals have taken lately.
  Duration hurried(Duration leader_time) const {
    constexpr double kMargin = 1.5, kFrequent = 1.5;
    if (!may_hurry_ || recent_faults_ < kFrequent || failures_ % 3 == 2) return Duration::max();
    return std::chrono::duration_cast<Duration>(leader_time * (kMargin * slowdown_)) +
           2ms * patience();
  }

  void set_may_hurry(bool may) { may_hurry_ = may; }

  void on_arrival(Duration spent, Duration leader_time) {
    constexpr double kKept = 0.8;
    const double slowdown = to_seconds(spent) / to_seconds(leader_time + 1ms);
    slowdown_ = std::max(slowdown, 1 + (slowdown_ - 1) * kKept);
  }

  /// Rollbacks since the guest last got further than it had been.
  unsigned failures() const { return failures_; }

  void on_progress(Duration work) {
    if (tuner_) {
      // The follower spends about as much on a checkpoint again, and is the one to be waited for.
      tuner_->on_checkpoint(2 * checkpoint_cost(), work);
      epoch_ = interval_ = tuner_->best();
    }
    // With halving on failure, this settles where about one epoch in eight fails.
    epoch_ = std::min(interval(), epoch_.load() * 11 / 10);
    recent_faults_ *= std::exp(-to_seconds(work) / to_seconds(kFaultMemory));
    patience_ = usual_patience_;
    misread_ -= misread_ != 0 ? 1 : 0;
    failures_ = 0;
    overran_ = false;
  }

  /// A checkpoint that equals the one before. On a slow host an epoch can be over before the guest
  /// has run, so it takes a row of these to show that it is well, and spinning.
  void on_standstill(Duration work) {
    constexpr unsigned kSpinning = 16;
    if (++standstills_ >= kSpinning) on_progress(work);
  }

  /// The cause of the failures is gone, though the next may be only an instruction away.
  void on_cure() { failures_ = 0; }

  void on_rollback(bool overrun, Duration lost) {
    constexpr unsigned kMostPatience = 16;
    if (tuner_) tuner_->on_fault(lost, epoch());
    epoch_ = std::max(kShortestEpoch, epoch_.load() / 2);
    // One overrun is most likely a fault. Two may be an honest replica that is slow.
    overrun = overrun && (!reads_code_ || failures_ > kMostDoublings);
    if (std::exchange(overran_, overrun) && overrun)
      patience_ = std::min(2 * patience_, kMostPatience * usual_patience_);
    recent_faults_ += failures_ == 0 ? 1 : 0;
    misread_ += reads_code_ ? 1 : 0;
    standstills_ = 0;
    ++failures_;
  }

 private:
  static constexpr Duration kFaultMemory = 5s;
  static constexpr unsigned kMostDoublings = 20;

  /// A follower that reads the jump to its probe never arrives. A stretch that ends in an exit
  /// needs no probe, so every third try is an ever longer one.
  bool outlasts_reading() const {
    return reads_code() && failures_ != 0 && misread_ % 3 == 0 && misread_ != 0;
  }

  /// A guest that keeps writing hundreds of megabytes would do little but checkpoints. Its epochs
  /// grow, unless it has met a fault lately or was given a short interval.
  Duration stretched_epoch() const {
    constexpr Duration kPerPage = 8us;
    constexpr Duration kLongest = 2s;
    if (interval() < kUsualInterval || epoch_.load() < interval()) return {};
    return std::min(changed_pages_.load() * kPerPage, kLongest);
  }

  std::optional<ras::IntervalTuner> tuner_;
  std::atomic<Duration> interval_;
  const unsigned usual_patience_;
  std::atomic<Duration> epoch_;
  std::atomic<Duration> checkpoint_cost_{};
  std::atomic<std::int64_t> changed_pages_ = 0;  ///< In the last epoch.
  std::atomic<unsigned> patience_;
  std::atomic<unsigned> failures_ = 0;
  std::atomic<bool> reads_code_ = false;
  /// Rollbacks while it did, less commits: an epoch in which it hardly ran may get through.
  std::atomic<unsigned> misread_ = 0;
  unsigned standstills_ = 0;
  bool overran_ = false;
  bool may_hurry_ = false;
  double recent_faults_ = 0;
  double slowdown_ = 1;  ///< Of the follower with a probe, at worst.
};

}  // namespace twinvm
