#include "engine/lockstep/leader.h"

#include <algorithm>

#include "base/error.h"
#include "base/finally.h"
#include "base/usage.h"
#include "engine/rendezvous/target_finder.h"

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

bool is_checkpoint(const Record& record) {
  return std::holds_alternative<Record::Checkpoint>(record.body);
}

}  // namespace

Leader::Leader(Side& side, Shared& shared)
    : side_(side),
      replica_(side.replica),
      shared_(shared),
      world_(shared),
      attention_(replica_.platform(), shared.host),
      finder_(side.runner, side.decoder, shared.pace.usual_patience()),
      old_checkpoints_(std::ranges::count_if(shared.script, is_checkpoint)) {
  replica_.connect(world_);
  shared_.visit_staged = false;
}

void Leader::take_over(const Stride& stride) {
  if (stride.exit) world_.serve(replica_, *stride.exit, stride.ran.value());
  if (stride.borrowed) replica_.platform().pages_replaced(std::array{page_of(*stride.borrowed)});
  if (stride.ran && !stride.exit) stretch(*stride.ran);
}

Instant Leader::tend(bool mid_stretch) {
  // A pair that is about to part, or to regroup, has no use for a patrol.
  if (ending_ == Ending::release || shared_.regrouping) return side_.runner.disturb();
  return side_.tend(!mid_stretch && world_.epoch_bytes() == 0);
}

/// The processor time since the last call, which is at stake until it has been verified.
Duration Leader::take_work() {
  const Duration now = thread_cpu_time();
  const Duration work = now - std::exchange(work_began_, now);
  shared_.unverified_work += work.count();
  return work;
}

Ending Leader::run() {
  const Finally account{[this] { take_work(); }};
  while (!ending_) step();
  if (ending_ != Ending::release) {
    shared_.log.await_all_matched();
    return *ending_;
  }
  // The follower is up to two epochs behind, and the guest is not made to wait for it.
  while (!shared_.released && !replica_.platform().outcome()) step();
  return Ending::release;
}

void Leader::step() {
  shared_.log.await_room();
  tend();
  if (replay_step()) return;
  if (wants_traps()) plant_traps();
  if (checkpoint_time() <= Clock::now() && replica_.settle()) {
    return checkpoint(std::nullopt, {});
  }
  if (!just_attended_) look_for_attention(false);
  if (attention_since_) return attend();
  just_attended_ = false;
  if (replica_.turn()) return stretch();
  if (world_.scripted() != nullptr) throw Divergence{"the leader has nothing to run in replay"};
  idle();
}

/// Makes the next step of the script, unless that is to run the guest to an exit.
bool Leader::replay_step() {
  Record* record = world_.scripted();
  if (record == nullptr || std::holds_alternative<Record::Exit>(record->body)) return false;
  if (is_checkpoint(*record)) {
    replay_checkpoint(*record);
  } else {
    follow(*record, replica_, [this] { world_.replay(); });
  }
  return true;
}

void Leader::replay_checkpoint(Record& record) {
  auto& old = std::get<Record::Checkpoint>(record.body);
  if (old.target) {
    if (!replica_.turn()) throw Divergence{"the leader has nothing to run in replay"};
    const auto check_ram = [&] {
      return std::vector<WrongPage>(side_.sums.digest() == old.target->digest ? 0 : 1);
    };
    TargetFinder{
        side_.runner, side_.decoder, *old.target, {record.leader_time, shared_.pace.patience()}}
        .seek(check_ram, [this] { shared_.log.check(); });
  }
  if (!replica_.settle()) throw Divergence{"the leader is within an instruction in replay"};
  old.staged = stage();
  old.ending.reset();
  old.work = take_work();
  world_.replay();
  world_.begin_epoch();
  --old_checkpoints_;
}

/// What the script confirms may hold an x87 pointer, which a trap cannot give. So traps go into it
/// only when it keeps failing without them.
bool Leader::wants_traps() {
  constexpr unsigned kHopelessAt = 20;
  if (ending_) return false;
  if (world_.scripted() == nullptr) return !std::exchange(traps_planted_, true);
  return shared_.pace.failures() >= kHopelessAt && old_checkpoints_ == 0;
}

void Leader::plant_traps() {
  for (const StateStore& store : shared_.state_stores) {
    if (!same_bytes(replica_.memory().view(store.physical, store.code.size()), store.code))
      continue;
    Record record{Record::Rewrite{store.physical, {store.trap_byte}}};
    follow(record, replica_, [] {});
    world_.publish(std::move(record));
  }
}

void Leader::look_for_attention(bool mid_stretch) {
  if (attention_since_ || world_.scripted() != nullptr || replica_.platform().outcome()) return;
  const Instant now = Clock::now();
  const bool undelivered = mid_stretch && replica_.platform().has_pending(*replica_.turn());
  if (undelivered || attention_.due() || (now >= attended_ + kTimeSlice && replica_.contended())) {
    attention_since_ = now;
  }
}

void Leader::attend() {
  attention_since_.reset();
  if (replica_.platform().outcome()) return;
  world_.publish({Record::Attend{}});
  replica_.attend();
  attended_ = Clock::now();
  just_attended_ = true;
}

void Leader::idle() {
  const Wakeup wakeup = replica_.platform().wakeup();
  if (world_.epoch_bytes() != 0) world_.publish({Record::Idle{wakeup}});
  while (!shared_.released) {
    const Instant limit = std::min(checkpoint_time(), tend());
    shared_.log.check();
    if (shared_.host.wait(wakeup, limit)) return attend();
    if (checkpoint_time() <= Clock::now()) return;
  }
}

/// Runs the guest to an exit or to a rendezvous.
void Leader::stretch(Duration head_start) {
  stretch_began_ = thread_cpu_time() - head_start;
  finder_.begin_stretch(shared_.pace.reads_code() && shared_.pace.failures() != 0);
  if (old_checkpoints_ != 0) {
    Budget budget{world_.scripted()->leader_time, shared_.pace.patience()};
    const cpu::Exit exit = budget.run_to_exit(side_.runner);
    return world_.serve(replica_, exit, stretch_time());
  }

  Duration search_time{};
  cpu::Exit exit = cpu::Kicked{};
  while (kicked(exit)) {
    shared_.log.check();
    if (shared_.released) return;
    const Instant now = Clock::now();
    if (const Instant rendezvous = rendezvous_time(); now < rendezvous) {
      // A patrol can wait a little for the end of the stretch, which saves a kick.
      const Instant patrol = std::min(side_.scrubber.due(), rendezvous) + Scrubber::kPeriod;
      exit =
          side_.runner.run(std::min({rendezvous, next_look(now), std::max(patrol, now + kGrace)}));
      if (!kicked(exit)) break;
      tend(true);
      look_for_attention(true);
      continue;
    }

    const Duration before = stretch_time();
    auto found = finder_.advance(before >= kLongStretch);
    search_time += stretch_time() - before;
    if (auto* site = std::get_if<Site>(&found)) {
      shared_.pace.set_reads_code(finder_.reads_code());
      checkpoint(std::move(*site), stretch_time());
      // A patient search is mostly waiting, with the guest running.
      shared_.pace.set_checkpoint_cost(shared_.pace.checkpoint_cost() +
                                       search_time / shared_.pace.usual_patience());
      return;
    }
    exit = std::get<cpu::Exit>(std::move(found));
    if (search_time > kStall * shared_.pace.patience()) on_stall(std::exchange(search_time, {}));
  }
  world_.serve(replica_, exit, stretch_time());
  finder_.tidy();
}

/// When to see whether the platform wants attention, if no exit comes first.
Instant Leader::next_look(Instant now) {
  if (world_.scripted() != nullptr) return kNever;
  if (attention_since_) return now + std::max(kGrace, (now - *attention_since_) / 4);
  const Instant soonest = now + kGrace;
  const Instant turn = replica_.contended() ? std::max(attended_ + kTimeSlice, soonest) : kNever;
  if (replica_.platform().has_pending(*replica_.turn())) return now + 1ms;
  return shared_.host.has_events() ? soonest : std::min(turn, attention_.next_look(soonest));
}

void Leader::on_stall(Duration searched) {
  const std::string reason =
      fmt::format("the code at {:#x} has run for {:.1f} s and has no place for a rendezvous",
                  replica_.vcpu().regs().rip, to_seconds(searched));
  if (shared_.pace.failures() < 2) throw Divergence{reason, Divergence::Kind::stall};
  // It does the same after rollbacks, so it is the guest's own. That holds up checkpoints only.
  if (shared_.host.has_events() || wanted_ending()) fail("cannot interrupt the guest: {}", reason);
}

std::optional<Ending> Leader::wanted_ending() const {
  if (ending_ || !shared_.script.empty()) return std::nullopt;
  if (replica_.platform().outcome()) return Ending::guest;
  if (shared_.regrouping) return Ending::pause;
  if (shared_.release_wanted) return Ending::release;
  if (shared_.pause_wanted) return Ending::pause;
  return std::nullopt;
}

/// In a replay the World is ahead of the guest, so the two could not be saved together.
bool Leader::wants_visit() const {
  return !shared_.visit_staged && shared_.visit_wanted && shared_.script.empty();
}

Instant Leader::checkpoint_time() {
  if (ending_ || old_checkpoints_ != 0) return kNever;
  if (wanted_ending() || wants_visit() || world_.epoch_bytes() > Log::kMostEpochBytes) return {};
  if (world_.epoch_bytes() == 0 && !replica_.turn()) return kNever;
  return epoch_began_ + shared_.pace.epoch();
}

Instant Leader::rendezvous_time() {
  const Instant checkpoint = checkpoint_time();
  if (checkpoint == kNever) return kNever;
  const bool of_use = replica_.vcpu().interrupts_enabled() || replica_.contended();
  if (!attention_since_ || !of_use) return checkpoint + kGrace;
  // Timer ticks come late rather than take more than a fifth of the time.
  const Duration pause =
      std::max(4U, shared_.pace.usual_patience()) * shared_.pace.checkpoint_cost();
  return std::min(checkpoint, std::max(*attention_since_, epoch_began_ + pause)) + kGrace;
}

std::unique_ptr<Snapshot> Leader::stage() {
  const Instant arrived = Clock::now();
  shared_.log.await_room_to_stage();
  const Instant began = Clock::now();
  auto snapshot =
      std::make_unique<Snapshot>(Snapshot{replica_.save(), side_.sums.stage(shared_.pool)});
  side_.sums.close_epoch(snapshot->pages);
  epoch_began_ = Clock::now();
  shared_.pace.set_checkpoint_cost(epoch_began_ - began);
  shared_.pace.set_changed_pages(std::ssize(snapshot->pages));
  shared_.telemetry.count([&](Statistics& all) { all.overhead += epoch_began_ - arrived; });
  return snapshot;
}

void Leader::checkpoint(std::optional<Site> site, Duration leader_time) {
  const Instant stopped = Clock::now();
  Record::Checkpoint checkpoint{.staged = stage(), .ending = wanted_ending(), .work = take_work()};
  if (wants_visit()) {
    checkpoint.visit = stopped;
    shared_.visit_staged = true;
  }
  if (site) {
    checkpoint.target = std::make_unique<Target>(
        Target{std::move(*site), checkpoint.staged->state.cpus[*replica_.turn()],
               side_.sums.closed_digest()});
  }
  if (checkpoint.ending == Ending::release) check_survey();
  ending_ = checkpoint.ending;
  world_.publish({std::move(checkpoint), leader_time});
  world_.begin_epoch();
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
