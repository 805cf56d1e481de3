#pragma once

#include "engine/lockstep/recovery.h"
#include "engine/lockstep/witness.h"

namespace twinvm {

/// Reliable mode: a leader, the follower that is made from it, and their checkpoints. A third
/// replica, the witness, is optional.
class Pair {
 public:
  struct Settings {
    Duration interval{};
    unsigned patience = 1;
    std::vector<unsigned> cores;  ///< One for each replica, and then the spare ones.
    Chronicle* chronicle = nullptr;
    std::uint64_t scrub_rate = 0;  ///< Bytes a second.
    bool referees = false;         ///< See Recovery.
  };

  struct Parts {
    const cpu::System& system;
    Guest& guest;
    Host& host;
    ras::Health& health;
    Disturbance& disturbance;
    Replica& leader;
    Worker& leader_worker;
    Worker& follower_worker;
    Worker* witness_worker = nullptr;
  };

  /// Keeps a running leader's platform out of its memory while the lock is held.
  using Hold = std::function<std::unique_lock<std::mutex>()>;

  Pair(const Parts& parts, Settings settings);
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair();

  /// Copies most of the RAM of a leader that is still running alone. Optional.
  void copy_ahead(const Hold& hold);

  /// With the leader stopped: copies the rest, and makes the first checkpoint.
  void form();

  /// Runs, and recovers, until the guest ends or one of the calls below is answered. After a pause
  /// it can be called again.
  Ending run();

  /// Instead of `form`, or after a pause: puts both replicas at a checkpoint from elsewhere, with
  /// no log bit set. Only the pages that differ are copied.
  void rebase(const Image& image);

  /// Like `run`, but the leader takes these steps, which end with a checkpoint, and then pauses.
  Ending replay(Script script);

  /// The last checkpoint. Look only while the pair is not running.
  const Image& image() const { return shared_.image; }
  Checksum digest() const { return follower().sums.closed_digest(); }

  /// When the leader last stopped running.
  Instant stopped_at() const { return stopped_at_; }

  /// Sets what `request_visit` calls, with the time at which the leader stopped.
  void set_visitor(std::function<void(Instant)> visitor) { shared_.visitor = std::move(visitor); }

  // Any thread may make these calls.

  /// Takes a checkpoint soon, and calls the visitor on the follower's thread once that is in the
  /// image. Just the requests before it are then confirmed. The leader runs on.
  void request_visit();

  void request_pause(bool wanted);

  /// Scrubs the leader while the pair runs on, and then asks for its release.
  void request_release();

  /// Makes both threads look again at the Disturbance and at OutsideEvents.
  void nudge();

 private:
  std::size_t copy_pages(PageSet pages);
  PageSet take_changes();
  std::vector<Side*> make_sides(const Parts& parts, std::uint64_t scrub_rate);
  Side& leader() const { return *sides_[0]; }
  Side& follower() const { return *sides_[1]; }
  std::span<Side* const> copies() const { return std::span{sides_}.subspan(1); }
  void set_mirrored(bool mirrored);
  void count_patrols();
  void close_history();
  std::optional<Ending> run_to_divergence();
  std::future<void> start(Side& side, std::function<void()> job);
  void lead(std::optional<Ending>& ending);
  void follow();
  void halt();

  Disturbance& disturbance_;
  std::deque<Replica> own_replicas_;
  Shared shared_;
  std::deque<Side> own_sides_;
  std::vector<Side*> sides_;  ///< In the order of their roles.
  Placement placement_;
  Recovery recovery_;
  std::uint64_t patrol_passes_ = 0;
  bool copied_ = false;
  Instant stopped_at_;

  std::mutex finding_mutex_;
  std::optional<Finding> finding_;
  Witness::Result vote_;
};

}  // namespace twinvm
