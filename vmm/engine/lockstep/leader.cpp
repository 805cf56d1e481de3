#include "engine/lockstep/leader.h"

#include "base/error.h"
#include "base/finally.h"
#include "engine/lockstep/unstable.h"

namespace twinvm {
namespace {

/// How long a processor keeps its turn while another waits.
constexpr Duration kTimeSlice = 10ms;
/// How long to hope for an exit, which is a rendezvous for free.
constexpr Duration kGrace = 300us;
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
  // A replayed stretch can get new checkpoints, unless the script has its own.
  const Record* scripted = next();
  if (scripted != nullptr && (old_checkpoints_ != 0 || !scripted->runs_guest())) {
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

Record* Leader::next() { return shared_.script.empty() ? nullptr : &shared_.script.front(); }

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
  Duration search_time{};
  cpu::Exit exit = cpu::Kicked{};
  while (kicked(exit)) {
    if (is_parting()) return;
    const Instant now = Clock::now();
    if (const Instant rendezvous = rendezvous_time(); now < rendezvous) {
      // A patrol can wait a little for the end of the stretch, which saves a kick.
      const Instant patrol = std::min(side_.scrubber.due(), rendezvous) + Scrubber::kPeriod;
      exit = side_.run(std::min({rendezvous, next_look(now), std::max(patrol, now + kGrace)}));
      if (!kicked(exit)) break;
      tend(true);
      look_for_attention(true);
      continue;
    }
    const Duration before = stretch_time();
    auto found = finder_.advance(before >= kLongStretch);
    search_time += stretch_time() - before;
    if (auto* site = std::get_if<Site>(&found)) {
      pace.reads_code = finder_.reads_code();
      checkpoint(std::move(*site), stretch_time());
      // A patient search is mostly waiting, with the guest running.
      pace.checkpoint_cost = staging_time_ + search_time / pace.host_patience;
      return;
    }
    exit = std::get<cpu::Exit>(std::move(found));
    if (kicked(exit) && search_time > kStall * pace.host_patience) {
      on_stall(std::exchange(search_time, {}));
    }
  }
  player_.end_stretch(exit);
}

void Leader::on_stall(Duration searched) {
  const std::string reason =
      fmt::format("the code at {:#x} has run for {:.1f} s and has no place for a rendezvous",
                  replica_.vcpu().regs().rip, to_seconds(searched));
  if (shared_.pace.stalls() < 2) throw Divergence{reason, Divergence::Kind::stall};
  // It does the same after rollbacks, so it is the guest's own. That holds up checkpoints only.
  if (shared_.host.has_events() || wanted_ending()) fail("cannot interrupt the guest: {}", reason);
}

void Leader::checkpoint(std::optional<Site> site, Duration leader_time) {
  const Instant stopped = Clock::now();
  shared_.log.await_room_to_stage();
  const Duration began = thread_cpu_time();
  Record::Checkpoint checkpoint{
      .staged = std::make_unique<Snapshot>(capture({replica_}, side_.sums, shared_.pool)),
      .ending = wanted_ending(),
      .work = take_work()};
  epoch_began_ = Clock::now();
  shared_.pace.checkpoint_cost = staging_time_ = work_began_ - began;
  shared_.pace.changed_pages = std::ssize(checkpoint.staged->pages);
  shared_.telemetry.count([&](Statistics& all) { all.overhead += epoch_began_ - stopped; });
  if (wants_visit()) checkpoint.visit = visit_staged_ = stopped;
  if (site) {
    checkpoint.target = std::make_unique<Target>(
        Target{std::move(*site), checkpoint.staged->state.cpus[*replica_.turn()],
               side_.sums.closed_digest()});
  }
  if (checkpoint.ending == Ending::release) check_survey();
  ending_ = checkpoint.ending;
  publish({std::move(checkpoint), leader_time});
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

// ---- When to stop the guest

std::optional<Ending> Leader::wanted_ending() const {
  if (ending_ || !shared_.script.empty()) return std::nullopt;
  if (replica_.platform().outcome()) return Ending::guest;
  if (shared_.phases.now() == Phase::regrouping) return Ending::pause;
  const Shared::Goal goal = shared_.goal;
  if (goal == Shared::Goal::run) return std::nullopt;
  return goal == Shared::Goal::release ? Ending::release : Ending::pause;
}

/// In a replay the World is ahead of the guest, so the two could not be saved together.
bool Leader::wants_visit() const {
  return shared_.visit_asked.load() > visit_staged_ && shared_.script.empty();
}

Instant Leader::checkpoint_time() {
  if (ending_) return kNever;
  if (wanted_ending() || wants_visit() || epoch_bytes_ > Log::kMostEpochBytes) return {};
  if (!replica_.turn()) return epoch_bytes_ == 0 ? kNever : epoch_began_ + shared_.pace.epoch();
  return std::max(epoch_began_ + shared_.pace.epoch(), fair_share_ends());
}

/// However short the interval or busy the host, the guest runs for as long as a checkpoint takes.
Instant Leader::fair_share_ends() {
  if (staging_time_ == 0s || shared_.pace.is_desperate()) return {};
  const Duration owed = staging_time_ - (thread_cpu_time() - work_began_);
  if (owed <= 0s) staging_time_ = {};
  return owed <= 0s ? Instant{} : Clock::now() + owed;
}

Instant Leader::rendezvous_time() {
  Instant checkpoint = checkpoint_time();
  if (checkpoint == kNever) return kNever;
  const Pace& pace = shared_.pace;
  if (finder_.reads_code() && checkpoint != Instant{}) {
    checkpoint = std::max(checkpoint, epoch_began_ + pace.wait_for_exit());
  }
  const bool of_use = replica_.vcpu().interrupts_enabled() || replica_.contended();
  if (!attention_since_ || !of_use) return checkpoint + kGrace;
  // Timer ticks come late rather than take more than a fifth of the time.
  const Instant rested =
      epoch_began_ + std::max(4U, pace.host_patience) * pace.checkpoint_cost.load();
  return std::min(checkpoint, std::max({*attention_since_, rested, fair_share_ends()})) + kGrace;
}

/// When to see whether the platform wants attention, if no exit comes first.
Instant Leader::next_look(Instant now) {
  if (next() != nullptr) return kNever;
  if (attention_since_) return now + std::max(kGrace, (now - *attention_since_) / 4);
  const Instant soonest = now + kGrace;
  const Instant turn = replica_.contended() ? std::max(attended_ + kTimeSlice, soonest) : kNever;
  if (replica_.platform().has_pending(*replica_.turn())) return now + 1ms;
  return shared_.host.has_events() ? soonest : std::min(turn, attention_.next_look(soonest));
}

}  // namespace twinvm
