// The diagnosis, and what follows from it.
#include "engine/lockstep/recovery.h"

#include <bit>

#include "base/error.h"
#include "base/finally.h"

namespace twinvm {
namespace {

using Kind = Divergence::Kind;
using enum Rehearsal::Result;

/// So many rollbacks in a row are seldom bad luck, and are worth every test. While they go on, the
/// tests are made again each time that their number has doubled.
constexpr unsigned kStuckAt = 3;
/// The same for rollbacks in all, since a timer can make a guest that is stuck seem to move.
constexpr unsigned kSuspiciousAt = 32;
constexpr unsigned kMostFailures = 80;
/// Epochs that are fed cannot be made shorter, and the host that they come from is waiting.
constexpr unsigned kMostFailuresWhenFed = 12;
/// An epoch of more work than this is not run again just to lay the blame. The next will be
/// shorter.
constexpr Duration kLongestRehearsal = 1s;
/// Looking at all of so little memory costs no more than thinking about it.
constexpr std::size_t kCheapScrub = 16 * kMiB;

}  // namespace

void Recovery::recover(const Finding& finding, bool after_a_vote) {
  constexpr std::array kCauses{"transient", "memory", "core", "instruction", "checkpoint"};
  const Divergence& divergence = finding.divergence;
  Telemetry& telemetry = shared_.telemetry;
  Pace& pace = shared_.pace;
  shared_.host.retract();
  const Duration lost{shared_.unverified_work.exchange(0)};
  telemetry.count([&](Statistics& all) { all.work_lost += lost; });
  shared_.on_each([](Side& side) { side.scrubber.give_up_lost_pages(); });

  Case affair{.finding = finding, .is_long = lost > kLongestRehearsal * pace.host_patience};
  disputed_registers_.reset();
  // A witness may be behind the checkpoint.
  const bool ahead = finding.position >= shared_.image.newest().position;
  if (Record* step = ahead ? shared_.log.at(finding.position) : nullptr) {
    affair.step = step->clone();
    if (const auto* exit = std::get_if<Record::Exit>(&step->body)) disputed_registers_ = exit->regs;
    if (step->target() != nullptr) disputed_registers_ = step->target()->cpu.regs;
    if (auto* checkpoint = std::get_if<Record::Checkpoint>(&step->body)) {
      auto& staged = std::get<Record::Checkpoint>(affair.step->body).staged;
      staged = std::move(checkpoint->staged);
      // The leader is about to be rolled back.
      if (staged && staged->is_lent()) {
        for (StoredPage& page : staged->pages) page = shared_.pool.keep(std::move(page));
      }
    }
  }
  // Whoever fails on its own, or at a step that two have made before, needs no referee.
  if (!affair.step || affair.step->confirmed) affair.culprit = finding.finder;
  affair.blames = !after_a_vote && divergence.kind != Kind::hurried &&
                  divergence.kind != Kind::damaged_log &&
                  !(pace.reads_code && affair.step && affair.step->target() != nullptr);
  const std::optional<Occupant> occupant = shared_.side(Role::follower).replica().occupant();
  if (is_only_slow(affair)) return;

  telemetry.count([](Statistics& all) { ++all.divergences; });
  Event event{Event::Kind::divergence, {{"reason", divergence.reason}}};
  if (occupant) event.fields.insert({{"process", occupant->id}, {"program", occupant->program}});
  telemetry.emit(std::move(event));
  // A flip in a page that nothing writes survives a rollback of the others, and shows again.
  if (pace.failures() != 0 || pace.is_redoing() || divergence.kind == Kind::latent ||
      shared_.image.stored_bytes() <= kCheapScrub) {
    affair.depth = Depth::all;
  }
  pace.on_rollback(lost, divergence.kind != Kind::hurried);
  if (divergence.kind == Kind::stall) pace.on_stall();
  const unsigned failures = pace.failures();
  if (divergence.kind == Kind::damaged_log && affair.culprit) {
    stop(ras::Part::buffer("log"), "an answer that the guest has had from the host is damaged");
  }
  if (failures >= (shared_.feed != nullptr ? kMostFailuresWhenFed : kMostFailures))
    give_up(divergence);
  const Cause cause = diagnose(affair);

  const Duration took = Clock::now() - finding.time - affair.examining;
  telemetry.count([&](Statistics& all) {
    ++all.rollbacks;
    all.scrubs += affair.depth != Depth::written ? 1 : 0;
    all.overhead += took + affair.examining;
    all.blame_time += affair.examining;
    all.recovery.add(took);
  });
  // A verdict or a vote must not rest on impatience, and neither must two rollbacks in a row.
  pace.set_may_hurry(shared_.sides.size() == 2 && !wants_referee() &&
                     (divergence.kind != Kind::hurried || failures == 1));
  telemetry.emit({Event::Kind::rollback,
                  {{"attempt", std::int64_t{failures}},
                   {"cause", kCauses.at(static_cast<std::size_t>(cause))},
                   {"scope", affair.depth == Depth::written ? "logged pages" : "all memory"},
                   {"replayed_records", std::ssize(shared_.script)},
                   {"milliseconds", to_seconds(took) * 1e3}}});
}

/// A follower that is out of time has not been shown to differ. So it goes on, while the leader
/// makes the step again. If it arrives, nothing was wrong. If only the leader does, the follower
/// is lost, and if neither does, the leader was.
bool Recovery::is_only_slow(Case& affair) {
  const Finding& finding = affair.finding;
  const bool lost_pages = std::ranges::any_of(
      shared_.sides, [](const Side& side) { return side.scrubber.has_lost_pages(); });
  if (!referees_ || finding.divergence.kind != Kind::overrun || finding.finder != Role::follower ||
      !affair.step || lost_pages || (shared_.pace.faults_are_frequent() && !wants_referee())) {
    return false;
  }
  const Instant began = Clock::now();
  roll_back(Depth::written, ras::Action::rolled_back, 1);
  const Results results = rehearse(affair, Purpose::slowness);
  affair.examining = Clock::now() - began;
  if (results[1] != made_all) {
    if (results[0] == made_all) affair.culprit = Role::follower;
    if (results[0] == missed_the_last && !affair.culprit) affair.culprit = Role::leader;
    return false;
  }
  roll_back(Depth::written);
  shared_.pace.on_slow();
  shared_.telemetry.count([&](Statistics& all) {
    ++all.late_arrivals;
    all.overhead += Clock::now() - finding.time;
  });
  return true;
}

Recovery::Cause Recovery::diagnose(Case& affair) {
  const auto has_doubled = [](unsigned count, unsigned first) {
    return count % first == 0 && std::has_single_bit(count / first);
  };
  // A follower that was hurried has shown nothing.
  const bool shown = affair.finding.divergence.kind != Kind::hurried;
  if (shared_.pace.failures() == 1) in_a_row_ = 0;
  const bool stuck =
      shown && (has_doubled(++in_a_row_, kStuckAt) || has_doubled(++in_all_, kSuspiciousAt));
  // One divergence of a program that uses the x87 unit is more likely a fault, and where faults are
  // frequent the search must not be.
  const bool x87 = !shared_.booted && has_used_x87(shared_.sides[0].replica()) &&
                   has_doubled(++rollbacks_with_x87_, 2);
  // Now, as generated code may be gone after the rollback.
  if (stuck) suspects_ = find_suspects(shared_, Suspicion::unstable);
  std::vector<Suspect> stores;
  if (x87 || (!shared_.booted && stuck && in_a_row_ > kStuckAt)) {
    stores = find_suspects(shared_, Suspicion::stores_x87_state);
  }

  if (stuck) affair.depth = Depth::all_afresh;
  if (roll_back(affair.depth)) return Cause::memory;
  const Finally account{[&, began = Clock::now()] { affair.examining += Clock::now() - began; }};

  std::optional<Results> results;
  if (stuck || (!affair.culprit && affair.blames && !affair.is_long && wants_referee())) {
    results = rehearse(affair, stuck ? Purpose::diagnosis : Purpose::blame);
    roll_back(Depth::written);
  }
  const auto both = [&](Rehearsal::Result result) { return results == Results{result, result}; };
  // A step that comes out the same twice more has no unstable instruction in it. After a vote,
  // though, the first to differ may have done so at another.
  const bool is_stable = affair.step && affair.blames && both(made_all);
  if ((stuck && !is_stable && rewrite_unstable(affair)) || rewrite_x87_stores(affair, stores)) {
    return Cause::instruction;
  }
  const bool past_is_lost = both(fell_short) || (both(missed_the_last) && affair.step->confirmed);
  if (stuck && past_is_lost && go_back_a_generation()) {
    roll_back(Depth::all);
    return Cause::checkpoint;
  }
  if (stuck && (*results)[0] != (*results)[1]) {
    // Each core keeps to its own result, and two cannot tell which is right.
    affair.blames = false;
    blame(affair);
    placement_.rotate();
    return Cause::core;
  }
  if (!affair.culprit && both(made_all)) affair.culprit = Role::follower;
  if (!affair.culprit && both(missed_the_last)) affair.culprit = Role::leader;
  return blame(affair);
}

Recovery::Cause Recovery::blame(const Case& affair) {
  const Kind kind = affair.finding.divergence.kind;
  const bool stalled =
      kind == Kind::stall || (kind == Kind::overrun && affair.culprit == Role::follower);
  const ras::Incident incident{.severity = ras::Severity::recoverable,
                               .detector = stalled ? "watchdog" : "comparison",
                               .action = ras::Action::rolled_back};
  if (!affair.blames || !affair.culprit) {
    shared_.health.report(incident);
    return Cause::transient;
  }
  const bool drained = placement_.blame(*affair.culprit, incident);
  // The replicas have moved, and neither may bring along what its last core did to it.
  roll_back(Depth::written);
  return drained ? Cause::core : Cause::transient;
}

/// Making a step again costs as much as the fault did. When faults are frequent and fall on all
/// cores alike, a sample has to do.
bool Recovery::wants_referee() const {
  constexpr int kShareOfTime = 100;
  const Duration allowed = shared_.telemetry.elapsed() / kShareOfTime + 1ms;
  return referees_ &&
         (shared_.health.suspects_a_core() || shared_.telemetry.statistics().blame_time <= allowed);
}

/// The leader and the follower try the disputed step, or without one the script.
Recovery::Results Recovery::rehearse(const Case& affair, Purpose purpose) {
  // The script goes on beyond a step that was being replayed.
  const std::size_t count = affair.step ? affair.finding.position - shared_.image.newest().position
                                        : shared_.script.size();
  Results results{};
  shared_.on_each(
      [&](Side& side) {
        const bool goes_on = purpose == Purpose::slowness && side.role() == Role::follower;
        const bool only_for_blame = !goes_on && purpose != Purpose::diagnosis;
        if (only_for_blame && affair.is_long) return;
        Rehearsal rehearsal{side, side, shared_, count, affair.step ? &*affair.step : nullptr};
        rehearsal.is_brisk = only_for_blame;
        if (goes_on) rehearsal.skip_to_last(affair.finding.covered);
        results.at(static_cast<std::size_t>(side.role())) = rehearsal.run();
      },
      results.size());
  return results;
}

void Recovery::regroup(const Finding& outvoted) {
  shared_.telemetry.count([](Statistics& all) {
    ++all.divergences;
    ++all.outvoted;
  });
  shared_.telemetry.emit({Event::Kind::divergence,
                          {{"reason", outvoted.divergence.reason},
                           {"outvoted", std::string{name_of(outvoted.finder)}}}});
  shared_.on_each([](Side& side) { side.scrubber.give_up_lost_pages(); });
  if (roll_back(Depth::all_afresh, ras::Action::outvoted)) return;
  placement_.blame(
      outvoted.finder,
      {.severity = ras::Severity::corrected, .detector = "vote", .action = ras::Action::outvoted});
}

void Recovery::give_up(const Divergence& divergence) {
  constexpr std::size_t kMostNamed = 3;
  std::string message = fmt::format("the replicas diverged {} times in a row; last, {}",
                                    shared_.pace.failures(), divergence.reason);
  for (std::size_t i = 0; i < std::min(suspects_.size(), kMostNamed) && suspects_[i].likely; ++i) {
    message += i == 0 ? ". The guest may be running an instruction that could not be rewritten: "
                      : ", or ";
    message += fmt::format("{} at {:#x}", suspects_[i].name, suspects_[i].address.value);
  }
  if (shared_.pace.reads_code) {
    message += ". The guest seems to keep reading its own code, where a rendezvous needs a jump";
  }
  stop({}, message);
}

}  // namespace twinvm
