#pragma once

#include "engine/lockstep/recovery.h"

namespace twinvm {

/// Reliable mode: a leader, the follower that is made from it, and their checkpoints. A third
/// replica, the witness, is optional.
class Pair {
 public:
  struct Settings {
    Duration interval{};
    unsigned patience = 1;
    std::vector<unsigned> cores;  ///< One for each replica, and then the spare ones.
    Historian* historian = nullptr;
    std::uint64_t scrub_rate = 0;  ///< Bytes a second.
    bool referees = false;         ///< See Recovery.
    /// What `request_visit` calls, with the time at which the leader stopped.
    std::function<void(Instant)> visitor;
    bool waypoints = false;
    std::optional<std::size_t> lends_beyond;  ///< So many bytes of a checkpoint's pages.
    bool checks = true;                       ///< See `set_checks`.
    Outlet* outlet = nullptr;
    Feed* feed = nullptr;
  };

  struct Parts {
    const cpu::System& system;
    Guest& guest;
    Host& host;
    ras::Health& health;
    Disturbance& disturbance;
    Replica& leader;
    std::vector<Worker*> workers;  ///< One for each replica.
  };

  Pair(const Parts& parts, Settings settings);
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair();

  /// Optional: copies most of the RAM of a leader that is still running alone. `hold` keeps its
  /// platform out of its memory while the lock is held.
  void copy_ahead(const std::function<std::unique_lock<std::mutex>()>& hold);
  /// With the leader stopped: copies the rest, and makes the first checkpoint.
  void form();
  /// Instead of `form`, or after a pause: puts the replicas at a checkpoint from elsewhere, with
  /// no log bit set. Only the pages that differ are copied.
  void rebase(const Image& image);

  /// Runs, and recovers, until the guest ends or one of the calls below is answered. After a pause
  /// it can be called again.
  Ending run();
  /// Like `run`, but the leader takes these steps, which end with a checkpoint, and then pauses.
  Ending replay(Script script);

  /// After a pause. A pair that does not check is performance mode with a log: only the leader
  /// runs.
  void set_checks(bool checks);
  bool checks() const { return shared_.checks; }

  /// The last checkpoint. Look only while the pair is not running.
  const Image& image() const { return shared_.image; }
  Checksum digest() { return shared_.side(Role::follower).sums.closed_digest(); }
  /// When the leader last stopped running.
  Instant stopped_at() const { return stopped_at_; }

  // Any thread may make these calls.

  /// Takes a checkpoint soon, and calls the visitor on the follower's thread once that is in the
  /// image. Just the requests before it are then confirmed. The leader runs on.
  void request_visit();
  void request_pause(bool wanted);
  /// Scrubs the leader while the pair runs on, and then asks for its release.
  void request_release();
  /// Stops at once if the guest, as far as it has been confirmed, would die of a signal that was
  /// `sent` then. What is not confirmed is taken back, as if the signal had come sooner.
  void abandon_for(int signal, Instant sent);
  /// Makes the threads look again at the Disturbance and at OutsideEvents.
  void nudge() { shared_.nudge(); }

 private:
  class Witness;

  void share_banks();
  void wake_followers();
  PageSet take_changes();
  std::size_t copy_pages(const PageSet& pages);
  void set_mirrored(bool mirrored);
  Ending abandon();
  void run_replicas();
  std::future<void> start(Side& side, std::function<void()> job);
  void follow(std::uint64_t position);
  void witness(std::uint64_t position);
  void dispute(const Finding& finding);

  Disturbance& disturbance_;
  std::deque<Replica> own_replicas_;
  Shared shared_;
  Placement placement_;
  Recovery recovery_;
  PageSet torn_;  ///< The leader was writing to them as they were copied.
  Instant stopped_at_;
  std::shared_future<void> leading_;
  std::future<void> following_again_;
  std::optional<Finding> finding_;   ///< Set by the thread that halts the pair.
  std::optional<Finding> outvoted_;  ///< Set by the thread that makes it regroup, or overrules.
};

}  // namespace twinvm
