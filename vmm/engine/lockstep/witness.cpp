#include "engine/lockstep/witness.h"

#include "engine/checkpoint/restore.h"
#include "engine/lockstep/follower.h"
#include "engine/lockstep/player.h"

namespace twinvm {

void Witness::run() {
  try {
    if (!trail()) return;
  } catch (const Divergence& own) {
    if (auto dispute = shared_.trail.leave()) throw std::move(*dispute);
    result_.outvoted = {Role::witness, own};
    shared_.regrouping = true;
    return crew_.nudge();
  }
  vote(shared_.trail.leave().value());
}

const Record* Witness::at(std::uint64_t position) {
  return position < shared_.trail.end() ? shared_.log.at(position) : nullptr;
}

/// Returns whether there is a dispute to settle.
bool Witness::trail() {
  Player player{side_.runner, side_.sums, *this, shared_.pace.patience()};
  player.set_position(start_);
  std::uint64_t last_checkpoint = start_;
  player.on_checkpoint = [&](const Snapshot&) { last_checkpoint = player.position(); };
  for (;;) {
    const Instant until = side_.tend(player.position() == last_checkpoint);
    switch (shared_.trail.arrive(player.position(), until)) {
      case Trail::Next::step: player.step(); break;
      case Trail::Next::nothing_yet: break;
      case Trail::Next::vote: return true;
      case Trail::Next::leave: return false;
    }
  }
}

void Witness::vote(const Divergence& dispute) {
  result_.outvoted = {Role::follower, dispute};
  disputed_ = shared_.log.position();
  shared_.log.unmatch(shared_.trail.end());
  Follower deputy{side_, shared_, crew_.nudge};
  deputy.on_wrong_request = [&](const Divergence& divergence) -> World& {
    take_lead(divergence);
    return leader_->world();
  };
  try {
    deputy.run();
  } catch (const Divergence& divergence) {
    if (leader_) throw;
    take_lead(divergence);
    leader_->take_over(deputy.stride());
  }
  if (leader_) result_.ending = leader_->run();
}

void Witness::take_lead(const Divergence& divergence) {
  Log& log = shared_.log;
  // Once it has sided with the leader, or in a past that a pair has confirmed, it has no majority.
  const Record* record = log.at(disputed_);
  if (log.position() != disputed_ || record == nullptr || record->confirmed || record->given) {
    throw Divergence{divergence};
  }
  crew_.stop_leader();
  if (!shared_.script.empty()) throw Divergence{divergence};
  result_.outvoted->first = Role::leader;

  shared_.host.retract();
  log.rewind(log.position(), shared_.script);
  log.unmatch(shared_.image.newest().position);
  leader_.emplace(side_, shared_);
  Side& follower = crew_.follower;
  crew_.start_follower([&follower, &image = shared_.image] {
    follower.give_up_poisoned_pages();
    return_to(image, follower.replica, follower.sums, true);
  });
}

}  // namespace twinvm
