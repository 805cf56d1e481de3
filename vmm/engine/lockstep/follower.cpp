#include "engine/lockstep/follower.h"

#include "base/seal.h"
#include "base/usage.h"

namespace twinvm {

Follower::Follower(Side& side, Shared& shared, std::uint64_t position)
    : side_(side),
      shared_(shared),
      log_(shared.log),
      player_(side, side.sums, shared.pool, *this, &shared.image),
      position_(position),
      epoch_start_(position) {}

void Follower::run() {
  while (!done_) {
    if (side_.role() == Role::witness) log_.move_witness(position_);
    record_ = log_.peek(side_.role(), position_, tend());
    if (record_ == nullptr) {
      if (side_.role() != Role::follower) continue;
      if (const auto waypoint = log_.take_waypoint(position_)) run_ahead(*waypoint);
      continue;
    }
    if (!shared_.checks) {
      trust();
      continue;
    }
    if (record_->is_checkpoint() || side_.role() == Role::witness) step_began_ = thread_cpu_time();
    step();
    if (std::exchange(broke_ground_, false)) note_mortality(shared_, side_.replica().platform());
  }
}

void Follower::step() {
  try {
    player_.step();
  } catch (const Divergence& divergence) {
    // Recovery lets a late replica go on, to see whether it is only slow. A vote would not.
    if (shared_.sides.size() < 3 || divergence.kind != Divergence::Kind::overrun ||
        player_.stray_exit()) {
      throw;
    }
    player_.step();
    shared_.telemetry.count([](Statistics& all) { ++all.late_arrivals; });
  }
}

/// Confirms a step without making it.
void Follower::trust() {
  if (const auto* checkpoint = std::get_if<Record::Checkpoint>(&record_->body)) {
    return reach({checkpoint->staged->state}, {});
  }
  auto* call = std::get_if<Record::Call>(&record_->body);
  if (call != nullptr && record_->is_new()) let_out(call->request, *record_);
  advance();
}

void Follower::run_ahead(const Waypoint& waypoint) {
  Pace& pace = shared_.pace;
  if (pace.follower_is_lost) return;
  const Duration leg = waypoint.leader_time() - covered_;
  Budget budget{leg, pace.patience()};
  // Giving up early costs only a checkpoint, and that is what finds a fault.
  budget.limit(pace.likely(leg) + 4 * pace.checkpoint_cost.load());
  const Duration began = thread_cpu_time();
  const bool arrived = player_.approach(waypoint, budget);
  const Duration spent = thread_cpu_time() - began;
  epoch_start_ = Log::kNowhere;
  if (arrived) {
    shared_.telemetry.count([](Statistics& all) { ++all.waypoints; });
    pace.on_arrival(spent, leg);
    // Only the time that it took tells whether it has stopped too soon.
    covered_ += 2 * spent >= leg ? leg : spent;
  }
  if (!arrived) {
    pace.follower_is_lost = true;
    shared_.nudge();
  } else if (waypoint.leader_time() == covered_) {
    pace.follower_lags = false;
  } else if (waypoint.leader_time() - covered_ > kNoticeableLag &&
             !pace.follower_lags.exchange(true)) {
    shared_.nudge();
  }
}

Instant Follower::tend() {
  if (!shared_.checks || shared_.phases.now() == Phase::regrouping) return kNever;
  const bool patrols = side_.role() == Role::follower && side_.scrubber.due() <= Clock::now();
  const Instant until = side_.tend(position_ == epoch_start_);
  if (!patrols) return until;
  std::uint64_t passes = UINT64_MAX;
  for (const Side& side : shared_.sides) passes = std::min(passes, side.scrubber.passes());
  side_.scrubber.count_passes(passes);
  return until;
}

void Follower::note_mortality(Shared& shared, const Platform& platform) {
  for (std::size_t i = 0; i < kEndingSignals.size(); ++i) {
    std::atomic<Instant>& since = shared.mortal_since.at(i);
    const bool mortal = platform.dies_at_once_of(kEndingSignals.at(i));
    if (mortal != (since.load() != kNever)) since = mortal ? Clock::now() : kNever;
  }
}

Record* Follower::next() {
  while (record_ == nullptr) record_ = log_.peek(side_.role(), position_);
  return record_;
}

Budget Follower::budget(const Record& step) {
  const Duration leg = step.leader_time - covered_;
  Budget budget{leg, shared_.pace.patience()};
  if (step.is_checkpoint() && confirms()) budget.limit(shared_.pace.hurried(leg));
  return budget;
}

void Follower::advance() {
  if (record_->runs_guest()) covered_ = {};
  if (confirms()) {
    has_confirmed_ = true;
    broke_ground_ = broke_ground_ || !record_->confirmed;
    if (!record_->is_checkpoint()) pass_on(*record_);
    log_.match();
  }
  record_ = nullptr;
  ++position_;
}

Reply Follower::answer(Request& request, const Record::Call& logged) {
  // Until it has been confirmed, a damaged reply can be asked for again.
  std::optional<Reply> reply;
  if (logged.reply) reply = logged.verified_reply();
  if (confirms() && record_->is_new()) let_out(request, *record_);
  advance();
  return reply ? std::move(*reply) : logged.verified_reply();
}

void Follower::let_out(Request& request, Record& record) {
  auto& logged = std::get<Record::Call>(record.body);
  if (shared_.outlet != nullptr) shared_.outlet->before(logged);
  if (logged.reply) {
    shared_.host.confirm(request);
  } else {
    logged.set_reply(shared_.host.carry_out(request));
  }
  // They were equal before. A flip since then may have left the machine.
  if (request != logged.request) throw LostCopy{"request"};
}

void Follower::pass_on(const Record& record) {
  if (shared_.outlet != nullptr && record.is_new()) shared_.outlet->after(record);
}

void Follower::reach(Snapshot&& own, const std::vector<Term>& terms) {
  Record& record = *record_;
  epoch_start_ = position_ + 1;
  const std::optional<Ending> ending = std::get<Record::Checkpoint>(record.body).ending;
  done_ = ending.has_value();
  if (!confirms()) return advance();

  if (auto& target = std::get<Record::Checkpoint>(record.body).target; target && shared_.checks) {
    target->terms = terms;
    shared_.pace.on_arrival(thread_cpu_time() - step_began_, record.leader_time - covered_);
  }
  const std::uint64_t previous = shared_.image.newest().position;
  shared_.pace.follower_is_lost = false;
  if (record.leader_time < kNoticeableLag) shared_.pace.follower_lags = false;
  commit(record, own.state.checksum());
  shared_.image.forget_before(log_.history_horizon());
  if (ending) {
    shared_.ending = *ending;
    // Another replica may have found a fault meanwhile, and then that is dealt with first.
    if (ending == Ending::release && shared_.enter(Phase::parting)) confirm_unchecked();
    shared_.enter(Phase::resting);
    return;
  }
  // A witness may be one epoch behind, and no more.
  const std::uint64_t needed = log_.await_witness(previous);
  log_.forget_before(std::min(needed, shared_.image.oldest().position), shared_.historian);
}

void Follower::commit(Record& record, Checksum state_sum) {
  auto& checkpoint = std::get<Record::Checkpoint>(record.body);
  const std::unique_ptr<Snapshot> staged = std::move(checkpoint.staged);
  if (shared_.checks) checkpoint.digest = side_.sums.closed_digest();
  checkpoint.state_sum = state_sum;
  const bool moved = !staged->pages.empty() || state_sum != shared_.image.newest().state_sum;
  if (!record.confirmed) shared_.pace.on_commit(checkpoint.work, moved);
  shared_.unverified_work -= checkpoint.work.count();
  shared_.telemetry.count([&](Statistics& all) {
    ++all.checkpoints;
    all.rendezvous += checkpoint.target ? 1 : 0;
    all.rendezvous_in_strings += checkpoint.target && checkpoint.target->site.inside_string ? 1 : 0;
    all.probe_traps += player_.probe_traps();
    all.lent_checkpoints += staged->is_lent() ? 1 : 0;
    all.pages_committed += staged->pages.size();
    (record.confirmed ? all.work_lost : all.work_done) += checkpoint.work;
    all.interval = shared_.pace.interval();
  });
  // Nothing goes back to the end of a guest, unless a third replica is repaired from it.
  if (checkpoint.ending != Ending::guest || checkpoint.visit || shared_.historian != nullptr ||
      shared_.sides.size() > 2) {
    const std::scoped_lock lock{shared_.image_mutex};
    if (staged->is_lent()) {
      shared_.image.overwrite(std::move(*staged), state_sum, position_ + 1, shared_.pool);
    } else {
      shared_.image.commit(std::move(*staged), state_sum, position_ + 1);
    }
    shared_.image_bytes = shared_.image.stored_bytes();
  }
  if (!checkpoint.inserted) pass_on(record);
  if (const auto stopped = std::exchange(checkpoint.visit, std::nullopt)) {
    shared_.visit_served = *stopped;
    shared_.visitor(*stopped);
  }
  advance();
}

/// What the leader did after the checkpoint of its release is already performance mode. It ends
/// with another checkpoint, which holds nothing.
void Follower::confirm_unchecked() {
  for (std::atomic<Instant>& since : shared_.mortal_since) since = kNever;
  while (!next()->is_checkpoint()) trust();
  broke_ground_ = false;
}

}  // namespace twinvm
