#pragma once

#include "engine/lockstep/player.h"
#include "engine/lockstep/unstable.h"

namespace twinvm {

/// Runs a replica from the checkpoint through the first steps of the script, and perhaps one more,
/// to see what it does. Nothing outside the replica changes, and that must be restored afterwards.
class Rehearsal final : private Steps {
 public:
  enum class Result { fell_short, missed_the_last, made_all };

  /// `runner` runs the side's replica.
  Rehearsal(Side& side, Runner& runner, Shared& shared, std::size_t count, const Record* last)
      : shared_(shared),
        replica_(side.replica()),
        player_(runner, side.sums, shared.pool, *this, &shared.image),
        count_(count),
        last_(last) {}

  /// Of the next step, in the script.
  std::size_t position = 0;
  /// Gives the last step less time, where a mistake would only lay one fault to the wrong core.
  bool is_brisk = false;

  /// For a replica that is in the last step, and has `covered` so much of the leader's time there.
  void skip_to_last(Duration covered) {
    position = count_;
    covered_ = covered;
  }

  /// `before_step` is called before each that is not a request.
  Result run(const std::function<void()>& before_step = [] {}) {
    try {
      do before_step();
      while (player_.step());
    } catch (const Divergence&) {
      // Also for a request that follows the last step.
    }
    if (position < count_) return Result::fell_short;
    return next() != nullptr ? Result::missed_the_last : Result::made_all;
  }

 private:
  const Record* next() override {
    return position < count_ ? &shared_.script.at(position) : position == count_ ? last_ : nullptr;
  }
  Budget budget(const Record& step) override {
    Budget budget{step.leader_time - covered_, shared_.pace.patience()};
    if (is_brisk && position == count_) budget.limit(2 * shared_.pace.likely(step.leader_time));
    return budget;
  }
  void advance() override { ++position; }

  Reply answer(Request& request, const Record::Call& logged) override {
    if (logged.reply) return Steps::answer(request, logged);
    advance();
    throw Divergence{"the effect has not happened"};
  }

  using Steps::stray;
  bool stray(const cpu::Exit& exit, const Record::Exit& /*made*/) override {
    // Each gives the step a new budget, and the last step may never end.
    constexpr unsigned kMostTrapsInTheLast = 100;
    if (!is_trap_at(shared_.rewritten, replica_, exit)) return false;
    if (position >= count_ && ++traps_ > kMostTrapsInTheLast) return false;
    replica_.handle(exit, true);
    return true;
  }

  Shared& shared_;
  Replica& replica_;
  Player player_;
  std::size_t count_;
  const Record* last_;
  Duration covered_{};
  unsigned traps_ = 0;
};

}  // namespace twinvm
