#pragma once

#include "base/usage.h"
#include "engine/lockstep/leader_world.h"
#include "engine/rendezvous/site_finder.h"
#include "engine/replica/attention.h"

namespace twinvm {

/// Runs the replica that is ahead, from a checkpoint on. Every choice that depends on the host's
/// timing is made here, and logged: when to attend to the World, and where to take a checkpoint.
class Leader {
 public:
  Leader(Side& side, Shared& shared);

  /// Throws a Divergence, or Log::Halted when the follower has found one.
  Ending run();

  /// For a replica that has outvoted the leader: finishes the step that it is in. `run` follows.
  void take_over(const Stride& stride);
  World& world() { return world_; }

 private:
  void step();
  bool replay_step();
  void replay_checkpoint(Record& record);
  bool wants_traps();
  void plant_traps();
  void attend();
  void idle();
  void stretch(Duration head_start = {});
  Instant tend(bool mid_stretch = false);
  Duration take_work();
  void on_stall(Duration searched);
  std::unique_ptr<Snapshot> stage();
  void checkpoint(std::optional<Site> site, Duration leader_time);
  void check_survey();

  std::optional<Ending> wanted_ending() const;
  bool wants_visit() const;
  Instant checkpoint_time();
  Instant rendezvous_time();
  Instant next_look(Instant now);
  void look_for_attention(bool mid_stretch);
  Duration stretch_time() const { return thread_cpu_time() - stretch_began_; }

  Side& side_;
  Replica& replica_;
  Shared& shared_;
  LeaderWorld world_;
  Attention attention_;
  SiteFinder finder_;

  std::optional<Ending> ending_;
  std::size_t old_checkpoints_;  ///< In the script, after going back a generation.
  Instant epoch_began_ = Clock::now();
  Duration stretch_began_{};
  Duration work_began_ = thread_cpu_time();
  Instant attended_ = Clock::now();
  bool just_attended_ = false;
  bool traps_planted_ = false;
  std::optional<Instant> attention_since_;
};

}  // namespace twinvm
