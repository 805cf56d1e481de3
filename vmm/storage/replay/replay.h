#pragma once

#include "storage/replay/echo.h"
#include "storage/replay/timeline.h"

namespace twinvm::replay {

/// A recording on its way through a new replica, with its output and its progress.
class Replay {
 public:
  /// How far to replay again from each checkpoint, once it has been restored.
  enum class Verification { none, to_next, to_end };

  struct Progress {
    std::uint64_t events = 0;
    std::uint64_t checkpoints = 0;
    std::uint64_t restored = 0;  ///< Checkpoints that verification has replayed from.
    Checksum digest = 0;         ///< Of all the guest's state at the furthest checkpoint.
    bool complete = false;
  };

  Replay(Recording& recording, Runner& runner, unsigned patience, Echo::Printer print);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  /// Plays what is left, and gives the recorded outcome. Throws an Error that names the event at
  /// which the replay differs or the recording breaks off.
  Outcome finish(Verification verification = Verification::none);

  /// Calls `play`, and turns what the player throws into such an Error.
  void explaining(const std::function<void()>& play);

  /// Starts to keep checkpoints. Call it before the first step.
  Timeline& keep_timeline(std::size_t most_snapshots);

  Recording& recording() { return recording_; }
  Player& player() { return player_; }
  const Progress& progress() const { return progress_; }

 private:
  void passed(Snapshot snapshot);
  bool play_epoch();
  void verify(Verification verification);

  Recording& recording_;
  Replica& replica_;
  PageSums sums_;
  Player player_;
  Echo echo_;
  std::optional<Timeline> timeline_;
  bool looking_ahead_ = false;  ///< Checkpoints are then not kept.
  std::uint64_t passes_ = 0;
  Progress progress_;
};

}  // namespace twinvm::replay
