#pragma once

#include "base/usage.h"
#include "engine/lockstep/player.h"
#include "engine/lockstep/shared.h"
#include "engine/rendezvous/hot_pages.h"
#include "engine/rendezvous/site_finder.h"
#include "engine/replica/attention.h"

namespace twinvm {

/// Runs the replica that is ahead, from a checkpoint on. It replays the script while there is one,
/// and makes new steps after that. Every choice that depends on the host's timing is made here, and
/// logged: when to attend to the World, and where to take a checkpoint.
class Leader final : private Steps {
 public:
  Leader(Side& side, Shared& shared);

  /// Goes on to the checkpoint at which the pair stops. Throws a Divergence, or Phases::Stop.
  void run();

  // For a replica that has outvoted the leader, to finish the step that it is in.
  void take_over(const std::optional<cpu::Exit>& exit, Duration ran);
  Reply ask(Request request);

 private:
  /// How long a processor keeps its turn while another waits.
  static constexpr Duration kTimeSlice = 10ms;
  /// How long to hope for an exit, which is a rendezvous for free.
  static constexpr Duration kGrace = 300us;

  Record* next() override;
  Budget budget(const Record& step) override;
  void advance() override;
  void reach(Snapshot&& own, const std::vector<Term>& terms) override;
  bool stray(const cpu::Exit& exit, const Record::Exit& made) override;
  std::optional<Reply> stray(Request& request) override;

  void step();
  void take_from_feed();
  void attend();
  void idle();
  void stretch(Duration head_start = {});
  SiteFinder::Result search_for_site(bool cold);
  cpu::Exit pass_waypoint();
  Instant end_lease(Instant now, bool early);
  void checkpoint(std::optional<Site> site, Duration leader_time);
  std::size_t most_copied(std::optional<Ending> ending) const;
  void check_survey();
  void on_stall(Duration searched);
  Instant tend(bool mid_stretch = false);
  Record& publish(Record record);
  Duration take_work();

  // leader_timing.cpp
  std::optional<Ending> wanted_ending() const;
  bool wants_visit() const;
  bool is_parting() const { return shared_.phases.now() == Phase::parting; }
  Instant checkpoint_time();
  Instant planned_checkpoint();
  bool count_logged_pages(Instant now);
  bool log_is_full() const;
  Instant waypoint_time() const;
  Instant fair_share_ends();
  Instant rendezvous_time();
  Instant next_look(Instant now);
  void look_for_attention(bool mid_stretch);
  Duration stretch_time() const { return thread_cpu_time() - stretch_began_; }

  Side& side_;
  Replica& replica_;
  Shared& shared_;
  Player player_;
  Attention attention_;
  SiteFinder finder_;
  std::optional<HotPages> hot_pages_;
  std::optional<Ending> ending_;
  std::size_t old_checkpoints_;  ///< In the script, after going back a generation.
  bool in_inserted_exit_ = false;
  std::size_t epoch_bytes_ = 0;
  Instant epoch_began_ = Clock::now();
  Duration stretch_began_{};
  Duration work_began_ = thread_cpu_time();
  Duration staging_time_{};  ///< Of the last checkpoint, until the guest has run as long.
  Duration last_cost_ = shared_.pace.checkpoint_cost;   ///< Of the last checkpoint.
  std::size_t last_pages_ = side_.sums.logged_count();  ///< That had a log bit then.
  std::size_t logged_pages_ = last_pages_;
  Instant counted_;                ///< When `logged_pages_` were.
  Instant marked_;                 ///< The start of the stretch, or its last waypoint.
  Instant waited_ = Clock::now();  ///< For the follower to catch up.
  Duration between_waits_ = kUsualInterval;
  unsigned searches_in_vain_ = 0;  ///< For a waypoint, in a row.
  Instant visit_staged_;
  Instant attended_ = Clock::now();
  bool just_attended_ = false;
  std::optional<Instant> attention_since_;
};

}  // namespace twinvm
