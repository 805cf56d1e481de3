#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "engine/lockstep/chronicle.h"

namespace twinvm {

/// The leader's steps, on their way to the follower and then kept for replay.
///
/// A published record belongs to the follower, except that the leader answers an effect.
class Log final : public Steps {
 public:
  /// The leader waits while it is further ahead than this.
  static constexpr std::size_t kMostUnmatchedBytes = 8 * kMiB;
  /// It takes a checkpoint early when an epoch has logged this much.
  static constexpr std::size_t kMostEpochBytes = 8 * kMiB;
  /// Older generations are given up to keep no more than this.
  static constexpr std::size_t kMostHistoryBytes = 16 * kMiB;
  /// A second snapshot is staged only while the one before it is no larger than this.
  static constexpr std::size_t kMostStagedBytes = 48 * kMiB;

  /// Thrown out of every wait after `halt`.
  struct Halted {};

  /// Waits start by spinning if the replicas have a core each, as a sleep costs more than an exit.
  explicit Log(bool spin) : spin_(spin) {}
  void stop_spinning() { spin_ = false; }

  // ---- The leader's side

  Record& publish(Record record);
  void answer(Record& effect, Reply reply);
  void await_room();
  void await_room_to_stage();
  void await_all_matched();

  // ---- The follower's side

  /// The next record, or nullptr if none is published by `until` or `interrupt` is called.
  Record* peek(Instant until = kNever);
  void match();
  const Reply& await_reply(const Record& effect);

  /// The position of the record that `peek` gives.
  std::uint64_t position() const { return matched_; }

  /// The lowest position from which no more than kMostHistoryBytes have been matched.
  std::uint64_t history_horizon();

  /// Tells the chronicle, if there is one, of what it forgets.
  void forget_before(std::uint64_t position, Chronicle* chronicle = nullptr);

  /// For a new follower, which has to match the records from `position` on again. None of those
  /// that were matched may be a checkpoint.
  void unmatch(std::uint64_t position);

  // ---- Either side, and others

  const Record* at(std::uint64_t position) override;
  void interrupt();
  void halt();
  void check() const {
    if (halted_) throw Halted{};
  }

  /// With both replicas stopped: drops what was never confirmed, moves the rest from `position` on
  /// to the front of `script`, and ends the halt.
  void rewind(std::uint64_t position, Script& script);

  /// With both replicas stopped: the first record that was not matched, if there is one.
  Record* disputed() { return matched_ < end() ? &records_[matched_ - first_] : nullptr; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool await(Lock& lock, Instant until, auto&& ready);
  void changed(Lock& lock);
  std::uint64_t end() const { return first_ + records_.size(); }

  bool spin_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::uint64_t> changes_ = 0;
  std::atomic<bool> halted_ = false;
  bool interrupted_ = false;

  std::deque<Record> records_;
  std::uint64_t first_ = 0;
  std::uint64_t matched_ = 0;
  std::deque<std::size_t> unmatched_sizes_;
  std::size_t unmatched_bytes_ = 0;
  std::deque<std::size_t> staged_sizes_;
};

}  // namespace twinvm
