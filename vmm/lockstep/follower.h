#pragma once

#include "lockstep/shared.h"
#include "rendezvous/seeker.h"

namespace twinvm {

/// Runs the replica that is behind. It makes each step after the leader has, compares, and thereby
/// confirms it. It also commits the checkpoints.
class Follower : private World {
 public:
  /// `on_release` is called when the leader may go on alone.
  Follower(Side& side, Shared& shared, std::function<void()> on_release);

  /// Throws a Divergence, or Log::Halted when the leader has found one.
  void run();

 private:
  Reply call(Request request) override;
  void follow_exit(const Record& record);
  void follow_checkpoint(Record& record);
  std::vector<WrongPage> wrong_pages(const Snapshot& staged);
  void commit(Record& record, Checksum state_sum);
  void confirm_unchecked();

  Side& side_;
  Replica& replica_;
  Shared& shared_;
  Log& log_;
  std::function<void()> on_release_;
  std::optional<Ending> ending_;
};

}  // namespace twinvm
