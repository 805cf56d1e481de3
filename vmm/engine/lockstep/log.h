#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/lockstep/phase.h"
#include "engine/lockstep/record.h"
#include "engine/rendezvous/waypoint.h"
#include "engine/replica/runner.h"

namespace twinvm {

/// The leader's steps, on their way to the follower and then kept for replay. Any thread may call,
/// and every wait ends with Phases::Stop when the phase says so.
///
/// A published record belongs to the replica that checks the leader, until that has matched it.
/// From then on it is only read. A witness reads just those, unless it has become the checker.
class Log {
 public:
  /// The leader waits while it is further ahead than this.
  static constexpr std::size_t kMostUnmatchedBytes = 8 * kMiB;

  /// Older generations are given up to keep no more than this.
  static constexpr std::size_t kMostHistoryBytes = 16 * kMiB;
  /// A larger snapshot is lent where that can be done, and no second is staged behind it.
  static constexpr std::size_t kMostStagedBytes = 32 * kMiB;
  static constexpr std::uint64_t kNowhere = UINT64_MAX;

  /// Waits start by spinning if the replicas have a core each, as a sleep costs more than an exit.
  Log(const Phases& phases, bool spin) : phases_(phases), spin_(spin) {}
  void stop_spinning() { spin_ = false; }

  // ---- The leader's side

  Record& publish(Record record);
  /// For the stretch that the next record will end. It replaces any earlier one.
  void post(Waypoint waypoint);
  void await_room();
  void await_room_to_stage();
  void await_all_matched();

  // ---- The other replicas' side

  /// The record at `position`, or null if `reader` may not have it by `until`, or is interrupted.
  Record* peek(Role reader, std::uint64_t position, Instant until = kNever);
  /// Nothing unless it is of the stretch that the record at `position` will end.
  std::optional<Waypoint> take_waypoint(std::uint64_t position);
  void match();
  /// The position of the first record that has not been matched.
  std::uint64_t matched() const { return matched_; }

  Role checker() const { return checker_; }
  /// Also says where the witness is, which is nowhere once it is out or is the checker.
  void set_readers(Role checker, std::uint64_t witness);
  void move_witness(std::uint64_t position);
  /// Waits until the witness has come this far. Returns the first position that it may still read.
  std::uint64_t await_witness(std::uint64_t position);

  /// The lowest position from which no more than kMostHistoryBytes have been matched.
  std::uint64_t history_horizon();
  /// Tells the historian, if there is one, of what it forgets.
  void forget_before(std::uint64_t position, Historian* historian = nullptr);

  /// Ends each reader's present or next `peek`, and has every wait look at the phase.
  void interrupt();

  // ---- With the others stopped

  Record* at(std::uint64_t position);
  /// Drops what was never confirmed, and moves the rest from `position` on to the front of
  /// `script`.
  void rewind(std::uint64_t position, Script& script);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void await(Lock& lock, Instant until, auto&& ready);
  void changed(Lock& lock);
  std::uint64_t end() const { return first_ + records_.size(); }

  const Phases& phases_;
  bool spin_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::uint64_t> changes_ = 0;
  std::array<bool, 3> interrupted_{};  ///< By Role.
  std::deque<Record> records_;
  std::optional<Waypoint> waypoint_;
  std::uint64_t first_ = 0;
  std::atomic<std::uint64_t> matched_ = 0;
  std::atomic<Role> checker_ = Role::follower;
  std::uint64_t witness_ = kNowhere;
  std::deque<std::size_t> unmatched_sizes_;
  std::size_t unmatched_bytes_ = 0;
  std::deque<std::size_t> staged_sizes_;
};

}  // namespace twinvm
