#pragma once

#include <functional>

#include "engine/lockstep/record.h"
#include "engine/rendezvous/budget.h"

namespace twinvm {

/// Makes a replica that has never run a copy of a first checkpoint, and opens its sums.
void install(const Snapshot& first, Replica& replica, PageSums& sums);

/// The point that a step runs to, unless that is an exit.
const Target* target_of(const Record& record);
bool runs_guest(const Record& record);

/// Takes one replica through steps that were made before. It answers every request from them, so
/// nothing reaches the host. Use it on the thread whose alarm the runner has.
class Player : private World {
 public:
  /// The replica must be as it was at `position()`. `patience` is as for a Budget.
  Player(Runner& runner, PageSums& sums, Steps& steps, unsigned patience);

  /// Is shown each request that was answered, whose record is at `position()`.
  std::function<void(const Request&, const Reply&)> on_call;
  /// Is given each checkpoint that was reached and verified. Its pages are this player's.
  std::function<void(Snapshot)> on_checkpoint;

  /// Of the next record.
  std::uint64_t position() const { return position_; }
  void set_position(std::uint64_t position) { position_ = position; }

  /// Makes the next step, with its requests. False at the end of the recording.
  ///
  /// Throws a Divergence if the replica does something else, and state::Damaged, between two steps,
  /// if the recording is cut short. If the runner throws, the next call goes on with the same step.
  bool step();

  /// Says where a replay went wrong.
  std::string explain(const Divergence& divergence);

  // ---- For a caller that runs parts of a stretch itself

  // These are about the next step.

  bool in_stretch() { return next() != nullptr && runs_guest(*next()); }
  const Target* target() { return next() != nullptr ? target_of(*next()) : nullptr; }
  Budget budget() { return {next()->leader_time, patience_}; }

  /// Ends the step and returns true if the replica stands at its target.
  bool arrive();

  /// Takes a checkpoint that is not in the recording. The replica must be settled.
  Snapshot take_snapshot();

 private:
  Reply call(Request request) override;
  const Record* next() { return steps_.at(position_); }
  void read_ahead();
  void play_exit(const Record& record);
  void seek(Target target);
  void close_checkpoint();

  Runner& runner_;
  Replica& replica_;
  PageSums& sums_;
  Steps& steps_;
  unsigned patience_;
  x86::Decoder decoder_;
  PagePool pool_;
  std::uint64_t position_ = 0;
};

}  // namespace twinvm
