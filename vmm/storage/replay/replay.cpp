#include "storage/replay/replay.h"

#include <algorithm>

namespace twinvm::replay {
namespace {

/// Taking a slow replica for a lost one ends a replay, where it costs a pair only a rollback.
constexpr unsigned kExtraPatience = 32;

/// A run that was abandoned may have ended before an exit had made all its requests.
struct EndWithinAnExit : state::Damaged {
  EndWithinAnExit() : Damaged("the run was ended here", true) {}
};

std::string describe(const Record* record) {
  constexpr std::array kKinds{"an exit",
                              "a request to the host",
                              "a wait",
                              "a look at the clock and at input",
                              "the rewriting of an instruction",
                              "a checkpoint"};
  if (record == nullptr) return "the end";
  const auto* exit = std::get_if<Record::Exit>(&record->body);
  return kKinds.at(record->body.index()) +
         (exit != nullptr ? fmt::format(" at {:#x}", exit->regs.rip) : "");
}

}  // namespace

void Echo::observe(std::uint64_t position, const Request& request, const Reply& reply) {
  if (position < seen_) return;
  seen_ = position + 1;
  const auto stream = streams_.find(request.handle);
  if (stream == streams_.end() || reply.result < 0) return;
  if (request.op == Op::write) {
    const std::size_t count = std::min<std::size_t>(reply.result, request.data.size());
    print_(stream->second, ByteView{request.data}.first(count));
  } else if (request.op == Op::open && request.path.empty()) {
    // That is /dev/stdout, where it led to a file.
    streams_[Handle{reply.result}] = stream->second;
  } else if (request.op == Op::close) {
    streams_.erase(stream);
  }
}

Replay::Replay(Recording& recording, Runner& runner, unsigned patience, Echo::Printer print)
    : recording_(recording),
      replica_(runner.replica()),
      patience_(patience),
      sums_(replica_.memory()),
      player_(runner, sums_, pool_, *this),
      echo_(std::move(print)),
      timeline_(recording.first()) {
  const ReplicaState& first = recording.first().state;
  if (first.cpus.size() != replica_.hardware().cpu_count()) {
    fail("the recording disagrees with itself about the number of processors");
  }
  replica_.platform().restore(first.platform);  // For its banks.
  sums_.watch();
  rewind(0);
}

void Replay::rewind(std::uint64_t position) {
  timeline_.forget_from(position + 1);
  position_ = timeline_.restore(replica_, sums_);
}

const Record* Replay::next() {
  const Record* record = recording_.at(position_);
  // The end of a truncated recording must be met now, and not with an exit half handled.
  const auto is_call = [](const Record* step) { return step != nullptr && step->is_call(); };
  if (record == nullptr || record->is_checkpoint() || is_call(record)) return record;
  for (std::uint64_t ahead = position_ + 1; is_call(recording_.at(ahead));) ++ahead;
  return record;
}

Budget Replay::budget(const Record& step) { return {step.leader_time, kExtraPatience * patience_}; }

Reply Replay::answer(Request& request, const Record::Call& logged) {
  Reply reply = logged.verified_reply();
  echo_.observe(position_++, request, reply);
  return reply;
}

void Replay::reach(Snapshot&& own, const std::vector<Term>& /*terms*/) {
  ++passes_;
  if (++position_ > progress_.events) {
    progress_.events = position_;
    progress_.digest = checksum(bytes_of(sums_.closed_digest()), own.state.checksum());
    ++progress_.checkpoints;
  }
  if (!looking_ahead_) timeline_.add(position_, std::move(own));
}

std::optional<Reply> Replay::stray(Request& /*request*/) {
  if (next() == nullptr) throw EndWithinAnExit{};
  return std::nullopt;
}

Outcome Replay::finish(Verification verification) {
  explaining([&] {
    if (verification != Verification::none) return verify(verification);
    timeline_.most_snapshots = 0;
    while (player_.step()) recording_.forget_before(position_);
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
  timeline_.most_snapshots = 1;
  for (;;) {
    const std::uint64_t start = position_;
    recording_.forget_before(start);
    looking_ahead_ = true;
    if (!play_epoch()) return;
    while (verification == Verification::to_end && player_.step()) continue;
    looking_ahead_ = false;
    rewind(start);
    play_epoch();
    ++progress_.restored;
  }
}

void Replay::explaining(const std::function<void()>& play) {
  try {
    play();
  } catch (const Divergence& divergence) {
    fail("the replay differs from the recording at event {}, {}: {}", position_,
         describe(recording_.at(position_)), divergence.reason);
  } catch (const EndWithinAnExit&) {
    // All that was recorded has been played.
  } catch (const state::Damaged& damage) {
    fail("{}; the replay went as far as event {}", damage.what(), position_);
  }
}

}  // namespace twinvm::replay
