#pragma once

#include <functional>
#include <map>

#include "engine/lockstep/player.h"
#include "storage/replay/recording.h"
#include "storage/replay/timeline.h"
#include "world/request.h"

namespace twinvm::replay {

/// Finds what a guest printed among its requests. However often a replay goes back, each piece is
/// printed once.
class Echo {
 public:
  /// `stream` is 1 or 2.
  using Printer = std::function<void(int stream, ByteView text)>;

  explicit Echo(Printer print) : print_(std::move(print)) {}

  void observe(std::uint64_t position, const Request& request, const Reply& reply);

 private:
  Printer print_;
  std::uint64_t seen_ = 0;
  std::map<Handle, int> streams_{{Handle::standard_output, 1}, {Handle::standard_error, 2}};
};

/// A recording on its way through a new replica, with its output and its progress. Nothing reaches
/// the host. A step throws state::Damaged, before it is begun, if the recording is cut short.
class Replay final : private Steps {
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

  Recording& recording() { return recording_; }
  Player& player() { return player_; }
  Timeline& timeline() { return timeline_; }
  const PageSums& sums() const { return sums_; }
  const Progress& progress() const { return progress_; }

  // Of the next step.
  std::uint64_t position() const { return position_; }
  const Target* target() { return next() != nullptr ? next()->target() : nullptr; }
  Budget budget() { return budget(*next()); }

  /// Takes a checkpoint that is not in the recording. The replica must be settled.
  Snapshot take_snapshot() { return capture({replica_}, sums_, pool_); }
  /// Goes back to the newest snapshot that is not after `position`, and forgets the later ones.
  void rewind(std::uint64_t position);

 private:
  const Record* next() override;
  Budget budget(const Record& step) override;
  void advance() override { ++position_; }
  Reply answer(Request& request, const Record::Call& logged) override;
  void reach(Snapshot&& own, const std::vector<Term>& terms) override;
  using Steps::stray;
  std::optional<Reply> stray(Request& request) override;

  bool play_epoch();
  void verify(Verification verification);

  Recording& recording_;
  Replica& replica_;
  unsigned patience_;
  PageSums sums_;
  PagePool pool_;
  Player player_;
  Echo echo_;
  Timeline timeline_;
  std::uint64_t position_ = 0;
  bool looking_ahead_ = false;  ///< Checkpoints are then not kept.
  std::uint64_t passes_ = 0;
  Progress progress_;
};

}  // namespace twinvm::replay
