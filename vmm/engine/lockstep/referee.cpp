#include "engine/lockstep/referee.h"

#include "engine/lockstep/arrival.h"
#include "engine/lockstep/player.h"

namespace twinvm {
namespace {

/// The first `count` steps of a script, and then another.
class ScriptAndOneMore final : public Steps {
 public:
  ScriptAndOneMore(const Script& script, std::uint64_t count, const Record& last)
      : script_(script), count_(count), last_(last) {}

  const Record* at(std::uint64_t position) override {
    if (position < count_) return &script_.at(position);
    return position == count_ ? &last_ : nullptr;
  }

 private:
  const Script& script_;
  std::uint64_t count_;
  const Record& last_;
};

}  // namespace

Dispute::Dispute(Record& record, std::uint64_t position)
    : record_(record.clone()), position_(position) {
  if (auto* checkpoint = std::get_if<Record::Checkpoint>(&record.body)) {
    staged_ = std::move(checkpoint->staged);
  }
  if (auto* call = std::get_if<Record::Call>(&record_.body); call != nullptr && !call->reply) {
    call->set_reply({-EIO});
  }
}

std::optional<bool> Dispute::is_upheld_by(Side& side, Shared& shared) const {
  // The script goes on beyond a checkpoint that was taken during a replay.
  const std::uint64_t position = position_ - shared.image.newest().position;
  ScriptAndOneMore steps{shared.script, position, record_};
  Player player{side.runner, side.sums, steps, shared.pace.patience()};
  try {
    while (player.position() < position + (staged_ ? 0 : 1)) player.step();
    if (!staged_) return true;
    std::optional<Target> target;
    if (const Target* point = target_of(record_)) target = *point;
    arrive(side, shared, *staged_, target ? &*target : nullptr,
           {record_.leader_time, shared.pace.patience()});
    return true;
  } catch (const Divergence&) {
    // Whatever follows the step finds no record.
    if (player.position() < position) return std::nullopt;
    return player.position() > position;
  }
}

}  // namespace twinvm
