#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "engine/rendezvous/target.h"

namespace twinvm {

/// How far the witness has come in the log, and how far it may go: to the end of the last step that
/// the follower has made whole. Unless it is open, the follower's calls do nothing.
class Trail {
 public:
  /// With all replicas stopped, at this position.
  void open(std::uint64_t position);

  /// Ends every wait. The witness may have a step to finish.
  void close();

  // ---- The follower's side

  void extend(std::uint64_t end);

  /// Waits until the witness has come this far. Returns the first position that it may still read.
  std::uint64_t await(std::uint64_t position);

  /// Hands a dispute with the leader to the witness. False if there is none to take it.
  bool appeal(const Divergence& divergence);

  // ---- The witness's side

  enum class Next { step, nothing_yet, vote, leave };

  /// Says where the witness is, and waits for something to do.
  Next arrive(std::uint64_t position, Instant until);
  void interrupt();
  std::uint64_t end() const { return end_; }

  /// Closes the trail for good. Returns the dispute that was handed over, if any was.
  std::optional<Divergence> leave();

 private:
  using Lock = std::unique_lock<std::mutex>;
  static constexpr std::uint64_t kNowhere = UINT64_MAX;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> open_ = false;
  std::atomic<std::uint64_t> end_ = 0;
  std::uint64_t position_ = kNowhere;
  bool interrupted_ = false;
  std::optional<Divergence> dispute_;
};

}  // namespace twinvm
