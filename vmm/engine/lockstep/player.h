#pragma once

#include "engine/checkpoint/capture.h"
#include "engine/lockstep/record.h"
#include "engine/rendezvous/target_finder.h"
#include "engine/rendezvous/waypoint.h"

namespace twinvm {

/// Where a Player's steps come from, and what becomes of a replica that makes or misses them.
class Steps {
 public:
  virtual ~Steps() = default;

  /// The step to be made now, or null if there is none.
  virtual const Record* next() = 0;
  virtual Budget budget(const Record& step) = 0;

  // ---- The replica has made that step.

  virtual void advance() = 0;
  virtual Reply answer(Request& request, const Record::Call& logged);
  /// `own` has no pages if the checkpoint has a staged snapshot. `terms` led to its target.
  virtual void reach(Snapshot&& /*own*/, const std::vector<Term>& /*terms*/) { advance(); }

  // ---- The replica has done something else. Unless these deal with it, that is a Divergence.

  virtual bool stray(const cpu::Exit& /*exit*/, const Record::Exit& /*made*/) { return false; }
  /// A platform cannot stop in the middle of an exit, so it needs a reply to go on.
  virtual std::optional<Reply> stray(Request& /*request*/) { return std::nullopt; }
};

/// The one interpreter of the log: takes a replica through steps that were made before, and
/// compares it with each. Use it on the thread whose alarm the runner has.
class Player : private World {
 public:
  /// A staged snapshot is a difference from `image`, which must be given if there are any.
  Player(Runner& runner, PageSums& sums, PagePool& pool, Steps& steps,
         const Image* image = nullptr);

  /// Makes the next step, with its requests. False if there is none.
  ///
  /// After a Divergence the replica can run on, once any `stray_exit` has been handled. If it was
  /// out of time, or the runner threw, the next call goes on with the same step.
  bool step();
  const std::optional<cpu::Exit>& stray_exit() const { return stray_exit_; }

  /// Runs ahead in a stretch that has no step yet. False if the replica does not get there, which
  /// proves nothing: the step will.
  bool approach(const Waypoint& waypoint, Budget budget);

  // ---- For a caller that runs the stretch itself

  void end_stretch(const cpu::Exit& exit);
  /// Ends the step and returns true if the replica stands at its target.
  bool arrive();

  unsigned probe_traps() { return std::exchange(probe_traps_, 0); }

 private:
  Reply call(Request request) override;
  void play_checkpoint(const Record& record);
  std::vector<WrongPage> wrong_pages(const Record::Checkpoint& checkpoint);
  void close_epoch(const Record::Checkpoint& checkpoint, const std::vector<Term>& terms);

  Runner& runner_;
  Replica& replica_;
  PageSums& sums_;
  PagePool& pool_;
  Steps& steps_;
  const Image* image_;
  std::optional<cpu::Exit> stray_exit_;
  std::optional<cpu::Exit> early_exit_;  ///< Made on the way to a waypoint.
  unsigned probe_traps_ = 0;
};

}  // namespace twinvm
