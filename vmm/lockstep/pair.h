#pragma once

#include "lockstep/recovery.h"
#include "lockstep/shared.h"

namespace twinvm {

/// Reliable mode: a leader, the follower that is made from it, and their checkpoints.
class Pair {
 public:
  struct Settings {
    Duration interval{};
    unsigned patience = 1;
    std::vector<unsigned> cores;  ///< The first two are used, the others are spare.
    Chronicle* chronicle = nullptr;
  };

  struct Parts {
    const kvm::System& system;
    Guest& guest;
    Host& host;
    Telemetry& telemetry;
    Disturbance& disturbance;
    Replica& leader;
    Worker& leader_worker;
    Worker& follower_worker;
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
  Checksum digest() const { return follower_.ledger.closed_digest(); }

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
  void pin();
  void close_history();
  std::optional<Ending> run_to_divergence();
  void run_side(const std::function<void()>& side);

  Disturbance& disturbance_;
  std::vector<unsigned> cores_;
  Replica second_replica_;
  Shared shared_;
  Side leader_;
  Side follower_;
  Recovery recovery_;
  bool copied_ = false;
  Instant stopped_at_;

  std::mutex divergence_mutex_;
  std::optional<std::pair<Divergence, Instant>> divergence_;
};

}  // namespace twinvm
