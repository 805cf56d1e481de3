#include "engine/lockstep/leader.h"

#include "base/error.h"
#include "base/finally.h"
#include "engine/lockstep/unstable.h"

namespace twinvm {
namespace {

/// After a stretch this long, a cold site saves the follower more than it costs the leader.
constexpr Duration kLongStretch = 20ms;
/// How long to look for a site before thinking that a fault has led the leader astray.
constexpr Duration kStall = 500ms;

}  // namespace

Leader::Leader(Side& side, Shared& shared)
    : side_(side),
      replica_(side.replica()),
      shared_(shared),
      player_(side, side.sums, shared.pool, *this),
      attention_(replica_.platform(), shared.host),
      finder_(side, shared.pace.host_patience),
      old_checkpoints_(std::ranges::count_if(shared.script, &Record::is_checkpoint)),
      visit_staged_(shared.visit_served) {}

void Leader::run() {
  const Finally account{[this] { take_work(); }};
  while (!ending_) step();
  if (ending_ != Ending::release) return;
  // The follower is up to two epochs behind, and the guest is not made to wait for it.
  while (!is_parting() && !replica_.platform().outcome()) step();
  publish({Record::Checkpoint{.staged = std::make_unique<Snapshot>()}});
}

void Leader::take_over(const std::optional<cpu::Exit>& exit, Duration ran) {
  stretch_began_ = thread_cpu_time() - ran;
  exit ? player_.end_stretch(*exit) : stretch(ran);
}

void Leader::step() {
  shared_.log.await_room();
  tend();
  if (shared_.feed != nullptr && shared_.script.empty()) return take_from_feed();
  // A replayed stretch can get new checkpoints, unless the script has its own or is getting them.
  const Record* scripted = next();
  if (scripted != nullptr &&
      (old_checkpoints_ != 0 || shared_.feed != nullptr || !scripted->runs_guest())) {
    if (scripted->is_checkpoint()) shared_.log.await_room_to_stage();
    stretch_began_ = thread_cpu_time();
    player_.step();
    return;
  }
  if (checkpoint_time() <= Clock::now() && replica_.settle()) return checkpoint(std::nullopt, {});
  if (!just_attended_) look_for_attention(false);
  if (attention_since_) return attend();
  just_attended_ = false;
  if (replica_.turn()) return stretch();
  if (scripted != nullptr) throw Divergence{"the leader has nothing to run in replay"};
  idle();
}

Instant Leader::tend(bool mid_stretch) {
  // A pair that is about to part, or to regroup, has no use for a patrol.
  if (ending_ || shared_.phases.now() == Phase::regrouping) return side_.disturb();
  return side_.tend(!mid_stretch && epoch_bytes_ == 0);
}

Record& Leader::publish(Record record) {
  epoch_bytes_ = record.is_checkpoint() ? 0 : epoch_bytes_ + record.size();
  return shared_.log.publish(std::move(record));
}

/// The processor time since the last call, which is at stake until it has been verified.
Duration Leader::take_work() {
  const Duration now = thread_cpu_time();
  const Duration work = now - std::exchange(work_began_, now);
  shared_.unverified_work += work.count();
  return work;
}

// ---- Replayed steps

Record* Leader::next() {
  while (shared_.feed != nullptr && shared_.script.empty()) take_from_feed();
  return shared_.script.empty() ? nullptr : &shared_.script.front();
}

void Leader::take_from_feed() {
  shared_.phases.check();
  if (std::optional<Record> step = shared_.feed->take(Clock::now() + kTimeSlice)) {
    step->given = step->fed = true;
    if (step->is_checkpoint()) ++old_checkpoints_;
    shared_.script.push_back(std::move(*step));
  } else if (shared_.feed->has_run_out()) {
    shared_.feed = nullptr;
  }
}

Budget Leader::budget(const Record& step) {
  // The time of a step that is fed was taken on another host, which may be far quicker.
  constexpr unsigned kSlowerHost = 8;
  return {step.leader_time, shared_.pace.patience() * (shared_.feed != nullptr ? kSlowerHost : 1)};
}

void Leader::advance() {
  const auto* exit = std::get_if<Record::Exit>(&next()->body);
  if (exit != nullptr) next()->leader_time = stretch_time();
  if (!next()->is_call()) in_inserted_exit_ = exit != nullptr && exit->inserted;
  publish(std::move(shared_.script.front()));
  shared_.script.pop_front();
}

void Leader::reach(Snapshot&& own, const std::vector<Term>& /*terms*/) {
  auto& old = std::get<Record::Checkpoint>(next()->body);
  old.staged = std::make_unique<Snapshot>(std::move(own));
  old.ending.reset();
  old.work = take_work();
  if (shared_.feed != nullptr) next()->leader_time = std::max(next()->leader_time, stretch_time());
  advance();
  epoch_began_ = Clock::now();
  --old_checkpoints_;
}

// ---- New steps

bool Leader::stray(const cpu::Exit& exit, const Record::Exit& made) {
  // A trap that is newer than the script made no exit when that was logged.
  in_inserted_exit_ = next() != nullptr;
  if (in_inserted_exit_ && !is_trap_at(shared_.rewritten, replica_, exit)) return false;
  publish({Record::Exit{made.regs, made.cause, in_inserted_exit_}, stretch_time()});
  replica_.handle(exit, in_inserted_exit_);
  return true;
}

std::optional<Reply> Leader::stray(Request& request) {
  // A rollback may have come between an inserted exit and its request.
  const bool live = next() == nullptr || (in_inserted_exit_ && !next()->is_call());
  return live ? std::optional{ask(std::move(request))} : std::nullopt;
}

Reply Leader::ask(Request request) {
  shared_.phases.check();
  Record::Call call{std::move(request)};
  if (std::optional<Reply> reply = shared_.host.anticipate(call.request)) {
    call.set_reply(*reply);
    publish({std::move(call)});
    return std::move(*reply);
  }
  const auto& effect = std::get<Record::Call>(publish({std::move(call)}).body);
  shared_.log.await_all_matched();
  const Instant now = Clock::now();
  between_waits_ += (now - std::exchange(waited_, now) - between_waits_) / 4;
  epoch_bytes_ += effect.reply.value().data.size();
  return effect.verified_reply();
}

void Leader::look_for_attention(bool mid_stretch) {
  if (attention_since_ || next() != nullptr || replica_.platform().outcome()) return;
  const Instant now = Clock::now();
  const bool undelivered = mid_stretch && replica_.platform().has_pending(*replica_.turn());
  if (undelivered || attention_.due() || (now >= attended_ + kTimeSlice && replica_.contended())) {
    attention_since_ = now;
  }
}

void Leader::attend() {
  attention_since_.reset();
  if (replica_.platform().outcome()) return;
  publish({Record::Attend{}});
  replica_.attend();
  attended_ = Clock::now();
  just_attended_ = true;
}

void Leader::idle() {
  const Wakeup wakeup = replica_.platform().wakeup();
  if (epoch_bytes_ != 0) publish({Record::Idle{wakeup}});
  while (!is_parting()) {
    const Instant limit = std::min(checkpoint_time(), tend());
    shared_.phases.check();
    if (shared_.host.wait(wakeup, limit)) return attend();
    if (checkpoint_time() <= Clock::now()) return;
  }
}

/// Runs the guest to an exit or to a rendezvous.
void Leader::stretch(Duration head_start) {
  Pace& pace = shared_.pace;
  stretch_began_ = thread_cpu_time() - head_start;
  finder_.begin_stretch(pace.reads_code && pace.failures() != 0);
  marked_ = Clock::now();
  Duration search_time{};
  hot_pages_.reset();
  cpu::Exit exit = cpu::Kicked{};
  while (kicked(exit)) {
    if (is_parting()) return;
    const Instant now = Clock::now();
    const Instant rendezvous = rendezvous_time();
    const Instant waypoint = waypoint_time();
    // A search runs the guest for a while, and does not look at the lease.
    const Instant lease = end_lease(now, now >= std::min(rendezvous, waypoint));
    if (now < rendezvous) {
      // A patrol can wait a little for the end of the stretch, which saves a kick.
      const Instant patrol = std::min(side_.scrubber.due(), rendezvous) + Scrubber::kPeriod;
      exit = now >= waypoint && lease == kNever
                 ? pass_waypoint()
                 : side_.run(std::min({rendezvous, waypoint > now ? waypoint : kNever, lease,
                                       next_look(now), std::max(patrol, now + kGrace)}));
      if (!kicked(exit)) break;
      tend(true);
      look_for_attention(true);
      continue;
    }
    const Duration before = stretch_time();
    auto found = search_for_site(before >= kLongStretch);
    search_time += stretch_time() - before;
    if (auto* site = std::get_if<Site>(&found)) {
      pace.reads_code = finder_.reads_code();
      checkpoint(std::move(*site), stretch_time());
      // A patient search is mostly waiting, with the guest running.
      pace.checkpoint_cost = last_cost_ += search_time / pace.host_patience;
      return;
    }
    exit = std::get<cpu::Exit>(std::move(found));
    if (kicked(exit) && search_time > kStall * pace.host_patience) {
      on_stall(std::exchange(search_time, {}));
    }
  }
  player_.end_stretch(exit);
}

SiteFinder::Result Leader::search_for_site(bool cold) {
  if (shared_.outlet == nullptr || hot_pages_) return finder_.advance(cold);
  hot_pages_.emplace(replica_.memory());
  return finder_.run_for(HotPages::kWatch);
}

cpu::Exit Leader::pass_waypoint() {
  auto found = finder_.find_waypoint();
  marked_ = Clock::now();
  auto* site = std::get_if<Site>(&found);
  if (site == nullptr) {
    constexpr unsigned kMostInVain = 4;
    cpu::Exit exit = std::get<cpu::Exit>(std::move(found));
    if (kicked(exit) && (++searches_in_vain_ >= kMostInVain || finder_.reads_code()))
      shared_.pace.follower_lags = true;
    return exit;
  }
  searches_in_vain_ = 0;
  shared_.log.post({replica_, std::move(*site), stretch_time()});
  return cpu::Kicked{};
}

/// Ends the platform's lease if that is due, or wanted `early`. Returns when to call again.
Instant Leader::end_lease(Instant now, bool early) {
  constexpr Duration kRetry = 50us;
  Platform& platform = replica_.platform();
  const Instant end = next() == nullptr ? shared_.host.own_time(platform.lease_end()) : kNever;
  if (end == kNever || (now < end && !early)) return end;
  const std::optional<std::uint32_t> uses = platform.uses_of_lease(*replica_.turn());
  if (!uses) return now + kRetry;
  publish({Record::Revoke{*uses}});
  platform.limit_lease(*uses);
  return kNever;
}

void Leader::on_stall(Duration searched) {
  const std::string reason =
      fmt::format("the code at {:#x} has run for {:.1f} s and has no place for a rendezvous",
                  replica_.vcpu().regs().rip, to_seconds(searched));
  if (shared_.checks && shared_.pace.stalls() < 2)
    throw Divergence{reason, Divergence::Kind::stall};
  // It does the same after rollbacks, so it is the guest's own. That holds up checkpoints only.
  if (shared_.host.has_events() || wanted_ending()) fail("cannot interrupt the guest: {}", reason);
}

void Leader::checkpoint(std::optional<Site> site, Duration leader_time) {
  const Instant stopped = Clock::now();
  shared_.log.await_room_to_stage();
  const Duration began = thread_cpu_time();
  const std::optional<Ending> ending = wanted_ending();
  Record::Checkpoint checkpoint{.staged = std::make_unique<Snapshot>(capture(
                                    {replica_}, side_.sums, shared_.pool, most_copied(ending))),
                                .ending = ending,
                                .work = take_work(),
                                .inserted = !shared_.script.empty(),
                                .digest = side_.sums.closed_digest()};
  staging_time_ = work_began_ - began;
  logged_pages_ = last_pages_ = side_.sums.logged_count();

  if (wants_visit()) checkpoint.visit = visit_staged_ = stopped;
  if (site) {
    checkpoint.target = std::make_unique<Target>(Target{
        std::move(*site), checkpoint.staged->state.cpus[*replica_.turn()], checkpoint.digest});
    if (hot_pages_) checkpoint.target->hot_pages = hot_pages_->among(checkpoint.staged->pages);
  }
  if (checkpoint.ending == Ending::release) check_survey();
  ending_ = checkpoint.ending;
  const bool lent = checkpoint.staged->is_lent();
  publish({std::move(checkpoint), leader_time});
  if (lent) {
    shared_.log.await_all_matched();
    staging_time_ *= 3;  // The follower has then compared the pages, and copied them.
  }
  shared_.pace.checkpoint_cost = last_cost_ = staging_time_;
  epoch_began_ = Clock::now();
  shared_.telemetry.count([&](Statistics& all) { all.overhead += epoch_began_ - stopped; });
}

/// Lending saves a copy and its memory, and makes the leader wait.
std::size_t Leader::most_copied(std::optional<Ending> ending) const {
  if (!shared_.lends_beyond || ending == Ending::release) return SIZE_MAX;
  return ending == Ending::guest ? 0 : *shared_.lends_beyond;
}

/// Makes sure that the leader takes no latent flip with it. Most pages were hashed beforehand.
void Leader::check_survey() {
  side_.tend(true);
  const GuestMemory& memory = replica_.memory();
  for (PageNumber page = 0; page < memory.page_count(); ++page) {
    const Checksum sum = side_.sums.sum(page);
    const Checksum surveyed = page < shared_.surveyed.size() ? shared_.surveyed[page] : 0;
    if (surveyed == sum || page_checksum(memory.page(page)) == sum) continue;
    throw Divergence{
        fmt::format("the leader's page at {:#x} changed by itself", address_of(page).value),
        Divergence::Kind::latent};
  }
}

}  // namespace twinvm
