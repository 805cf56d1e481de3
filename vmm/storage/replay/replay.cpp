#include "storage/replay/replay.h"

namespace twinvm::replay {
namespace {

/// Taking a slow replica for a lost one ends a replay, where it costs a pair only a rollback.
constexpr unsigned kExtraPatience = 32;

}  // namespace

Replay::Replay(Recording& recording, Runner& runner, unsigned patience, Echo::Printer print)
    : recording_(recording),
      replica_(runner.replica()),
      sums_(replica_.memory()),
      player_(runner, sums_, recording, kExtraPatience * patience),
      echo_(std::move(print)) {
  install(recording.first(), replica_, sums_);
  player_.on_call = [this](const Request& request, const Reply& reply) {
    echo_.observe(player_.position(), request, reply);
  };
  player_.on_checkpoint = [this](Snapshot snapshot) { passed(std::move(snapshot)); };
}

Timeline& Replay::keep_timeline(std::size_t most_snapshots) {
  return timeline_.emplace(recording_.first(), replica_, sums_, player_, most_snapshots);
}

void Replay::passed(Snapshot snapshot) {
  ++passes_;
  if (player_.position() > progress_.events) {
    progress_.events = player_.position();
    progress_.digest = checksum(bytes_of(sums_.closed_digest()), snapshot.state.checksum());
    ++progress_.checkpoints;
  }
  if (timeline_ && !looking_ahead_) timeline_->add(std::move(snapshot));
}

Outcome Replay::finish(Verification verification) {
  explaining([&] {
    if (verification != Verification::none) return verify(verification);
    timeline_.reset();
    while (player_.step()) recording_.forget_before(player_.position());
  });
  progress_.complete = true;
  return recording_.outcome().value();
}

/// False if there is no checkpoint left.
bool Replay::play_epoch() {
  for (const std::uint64_t before = passes_; passes_ == before;) {
    if (!player_.step()) return false;
  }
  return true;
}

/// Each checkpoint is restored over a later state, so whatever it fails to hold makes a difference.
void Replay::verify(Verification verification) {
  Timeline& timeline = keep_timeline(1);
  for (;;) {
    const std::uint64_t start = player_.position();
    recording_.forget_before(start);
    looking_ahead_ = true;
    if (!play_epoch()) return;
    while (verification == Verification::to_end && player_.step()) continue;
    looking_ahead_ = false;
    timeline.rewind(start);
    play_epoch();
    ++progress_.restored;
  }
}

void Replay::explaining(const std::function<void()>& play) {
  try {
    play();
  } catch (const Divergence& divergence) {
    throw Error{player_.explain(divergence)};
  } catch (const state::Damaged& damage) {
    fail("{}; the replay went as far as event {}", damage.what(), player_.position());
  }
}

}  // namespace twinvm::replay
