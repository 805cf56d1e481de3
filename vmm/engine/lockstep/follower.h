#pragma once

#include "engine/lockstep/shared.h"

namespace twinvm {

/// Runs the replica that is behind. It makes each step after the leader has, compares, and thereby
/// confirms it. It also commits the checkpoints.
class Follower : private World {
 public:
  /// `on_release` is called when the leader may go on alone.
  Follower(Side& side, Shared& shared, std::function<void()> on_release);

  /// Throws a Divergence, or Log::Halted when the leader has found one.
  void run();

  /// For a replica that is to lead if it differs from the leader. A platform cannot stop in the
  /// middle of an exit, so if a request differs, this is asked who is to answer it. `run` then
  /// returns after that exit.
  std::function<World&(const Divergence&)> on_wrong_request;

  /// If that is set: where the replica stands once `run` has thrown.
  const Stride& stride() const { return stride_; }

 private:
  Reply call(Request request) override;
  void follow_exit(const Record& record);
  void follow_checkpoint(Record& record);
  void commit(Record& record, Checksum state_sum);
  void confirm_unchecked();

  Side& side_;
  Replica& replica_;
  Shared& shared_;
  Log& log_;
  std::function<void()> on_release_;
  std::optional<Ending> ending_;
  Stride stride_;
  bool leads_ = false;
};

}  // namespace twinvm
