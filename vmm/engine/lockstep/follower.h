#pragma once

#include <csignal>

#include "engine/lockstep/player.h"
#include "engine/lockstep/shared.h"

namespace twinvm {

/// Runs a replica that is behind, from the last checkpoint on. While it is the log's checker, it
/// confirms each step that it has made, carries out the effects, and commits the checkpoints.
class Follower : protected Steps {
 public:
  /// The order of Shared::mortal_since.
  static constexpr std::array kEndingSignals{SIGINT, SIGTERM};

  Follower(Side& side, Shared& shared, std::uint64_t position);

  /// Goes on to the checkpoint at which the pair stops. Throws a Divergence, or Phases::Stop.
  void run();
  /// Of the step that it is at.
  std::uint64_t position() const { return position_; }

  /// How much of the leader's time in that step it has made up on the way to waypoints.
  Duration covered() const { return covered_; }

  /// Brings Shared::mortal_since up to date.
  static void note_mortality(Shared& shared, const Platform& platform);

 protected:
  bool confirms() const { return log_.checker() == side_.role() && position_ == log_.matched(); }

  Side& side_;
  Shared& shared_;
  Log& log_;
  Player player_;
  bool done_ = false;
  bool has_confirmed_ = false;
  Duration step_began_{};  ///< On this thread's processor time.

 private:
  static constexpr Duration kNoticeableLag = 50ms;

  Record* next() override;
  Budget budget(const Record& step) override;
  void advance() override;
  Reply answer(Request& request, const Record::Call& logged) override;
  void reach(Snapshot&& own, const std::vector<Term>& terms) override;

  void step();
  void trust();
  void run_ahead(const Waypoint& waypoint);
  Instant tend();
  void let_out(Request& request, Record& record);
  void pass_on(const Record& record);
  void commit(Record& record, Checksum state_sum);
  void confirm_unchecked();

  std::uint64_t position_;
  std::uint64_t epoch_start_;
  Duration covered_{};
  Record* record_ = nullptr;   ///< At `position_`, once it has been seen.
  bool broke_ground_ = false;  ///< This step has confirmed a record for the first time.
};

}  // namespace twinvm
