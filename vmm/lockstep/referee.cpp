#include "lockstep/referee.h"

#include "lockstep/arrival.h"
#include "lockstep/player.h"

namespace twinvm {
namespace {

class ScriptAndOneMore final : public Steps {
 public:
  ScriptAndOneMore(const Script& script, const Record& last) : script_(script), last_(last) {}

  const Record* at(std::uint64_t position) override {
    if (position < script_.size()) return &script_[position];
    return position == script_.size() ? &last_ : nullptr;
  }

 private:
  const Script& script_;
  const Record& last_;
};

}  // namespace

Dispute::Dispute(Record& record) : record_(record.clone()) {
  if (auto* checkpoint = std::get_if<Record::Checkpoint>(&record.body)) {
    staged_ = std::move(checkpoint->staged);
  }
  if (auto* call = std::get_if<Record::Call>(&record_.body); call != nullptr && !call->reply) {
    call->set_reply({-EIO});
  }
}

std::optional<bool> Dispute::is_upheld_by(Side& side, Shared& shared) const {
  const std::uint64_t position = shared.script.size();
  ScriptAndOneMore steps{shared.script, record_};
  Player player{side.runner, side.ledger, steps, shared.pace.patience()};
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
