#include "engine/lockstep/recovery.h"

#include <algorithm>

#include "engine/lockstep/evidence.h"
#include "engine/lockstep/player.h"

namespace twinvm {
namespace {

// What is tried after how many rollbacks without progress. Bad luck alone gets some way up this
// ladder when faults are frequent, so the dear steps come late.
constexpr unsigned kScrubAt = 2;
constexpr unsigned kCureAt = 3;
constexpr unsigned kFlushEvery = 5;
constexpr unsigned kCureSinglyAt = 20;
constexpr unsigned kOtherCoresAt = 24;
constexpr unsigned kOlderGenerationAt = 56;
constexpr unsigned kGiveUpAt = 80;

}  // namespace

void Recovery::recover(const Finding& finding) {
  const Divergence& divergence = finding.divergence;
  Telemetry& telemetry = shared_.telemetry;
  const Duration lost{shared_.unverified_work.exchange(0)};
  telemetry.count([&](Statistics& all) {
    ++all.divergences;
    all.work_lost += lost;
  });
  telemetry.emit({Event::Kind::divergence, {{"reason", divergence.reason}}});
  shared_.host.retract();
  const bool hurried = divergence.kind == Divergence::Kind::hurried;
  shared_.pace.on_rollback(hurried || divergence.kind == Divergence::Kind::overrun, lost);
  on_each([](Side& side, std::size_t) { side.give_up_poisoned_pages(); });

  const unsigned failures = shared_.pace.failures();
  if (failures >= kGiveUpAt) give_up(divergence);
  const bool curing = failures == kCureAt || failures == kCureSinglyAt;
  // Now, as generated code may be gone after the rollback.
  if (curing) suspects_ = find_suspects(sides_);
  std::vector<StateStore> stores;
  if (!booted_ && (suspects_state_stores() || failures == kCureSinglyAt)) {
    stores = find_state_stores(sides_[0]->replica, sides_[0]->decoder);
  }
  if (failures == kOlderGenerationAt) shared_.image.rewind();

  // Whoever fails on its own, or at a step that both have made before, needs no referee.
  Record* disputed = shared_.log.disputed();
  const bool no_evidence =
      shared_.regrouping.exchange(false) || hurried ||
      (shared_.pace.reads_code() && disputed != nullptr && target_of(*disputed) != nullptr);
  std::optional<Role> culprit;
  std::optional<Dispute> dispute;
  if (finding.finder == Role::leader || (disputed != nullptr && disputed->confirmed)) {
    if (!no_evidence) culprit = finding.finder;
  } else if (disputed != nullptr && !no_evidence && wants_referee()) {
    dispute.emplace(*disputed, shared_.log.position());
  }

  const bool scrub = wants_scrub(divergence);
  rollbacks_since_scrub_ = scrub ? 0 : rollbacks_since_scrub_ + 1;
  const bool memory_was_damaged = roll_back(scrub);
  const Instant restored = Clock::now();
  if (!memory_was_damaged) {
    if (dispute) culprit = referee(*dispute);
    blame(culprit, divergence);
    // A verdict moves the replicas, and neither may bring along what its last core did to it.
    if (dispute || culprit) roll_back(false);
  }
  const Duration refereeing = Clock::now() - restored;
  if (failures == kOtherCoresAt) placement_.rotate();
  if (curing) try_cures(failures == kCureSinglyAt);
  trap_state_stores(std::move(stores));

  const Duration took = Clock::now() - finding.time - refereeing;
  telemetry.count([&](Statistics& all) {
    ++all.rollbacks;
    all.scrubs += scrub ? 1 : 0;
    all.overhead += took + refereeing;
    all.blame_time += refereeing;
    all.recovery.add(took);
  });
  // A verdict or a vote against a core must not rest on impatience.
  shared_.pace.set_may_hurry(sides_.size() == 2 && !wants_referee());
  telemetry.emit({Event::Kind::rollback,
                  {{"attempt", std::int64_t{failures}},
                   {"scope", scrub ? "all memory" : "logged pages"},
                   {"replayed_records", static_cast<std::int64_t>(shared_.script.size())},
                   {"milliseconds", to_seconds(took) * 1e3}}});
}

void Recovery::regroup(Role outvoted, const Divergence& divergence) {
  shared_.regrouping = false;
  shared_.unverified_work = 0;
  shared_.telemetry.count([](Statistics& all) {
    ++all.divergences;
    ++all.outvoted;
  });
  shared_.telemetry.emit(
      {Event::Kind::divergence,
       {{"reason", divergence.reason}, {"outvoted", std::string{name_of(outvoted)}}}});
  on_each([](Side& side, std::size_t) { side.give_up_poisoned_pages(); });
  if (roll_back(true, ras::Action::outvoted)) return;
  placement_.blame(*sides_.at(static_cast<std::size_t>(outvoted)),
                   {.severity = ras::Severity::corrected,
                    .detector = "vote",
                    .action = ras::Action::outvoted,
                    .detail = fmt::format("the {} was wrong", name_of(outvoted))});
}

/// Running a step again costs as much as the fault did. When faults are frequent and fall on all
/// cores alike, a sample has to do.
bool Recovery::wants_referee() const {
  constexpr int kShareOfTime = 100;
  if (!referees_) return false;
  return shared_.health.suspects_a_core() || shared_.telemetry.statistics().blame_time <=
                                                 shared_.telemetry.elapsed() / kShareOfTime + 1ms;
}

/// Both replicas try the step. Only if they agree is there a verdict, as either may still be bad.
std::optional<Role> Recovery::referee(const Dispute& dispute) {
  std::array<std::optional<bool>, 2> upheld;
  on_each([&](Side& side, std::size_t i) {
    if (i < upheld.size()) upheld.at(i) = dispute.is_upheld_by(side, shared_);
  });
  if (!upheld[0] || upheld[0] != upheld[1]) return std::nullopt;
  return *upheld[0] ? Role::follower : Role::leader;
}

void Recovery::blame(std::optional<Role> culprit, const Divergence& divergence) {
  const bool stalled = divergence.kind == Divergence::Kind::stall ||
                       (divergence.kind == Divergence::Kind::overrun && culprit == Role::follower);
  ras::Incident incident{.severity = ras::Severity::recoverable,
                         .detector = stalled ? "watchdog" : "comparison",
                         .action = ras::Action::rolled_back};
  if (!culprit) {
    shared_.health.report(incident);
    return;
  }
  incident.detail = fmt::format("the {} was wrong", name_of(*culprit));
  placement_.blame(*sides_.at(static_cast<std::size_t>(*culprit)), std::move(incident));
}

/// A flip in a clean page survives a rollback of the logged ones. Shrinking epochs can commit on
/// the way back to it, so a scrub also comes every few rollbacks, and always when it is cheap.
bool Recovery::wants_scrub(const Divergence& divergence) const {
  constexpr std::size_t kCheapScrub = 16 * kMiB;
  constexpr unsigned kMostUnscrubbed = 3;
  const bool poisoned = std::ranges::any_of(sides_, [](Side* side) { return !side->lost.empty(); });
  return poisoned || divergence.kind == Divergence::Kind::latent ||
         shared_.pace.failures() >= kScrubAt || rollbacks_since_scrub_ >= kMostUnscrubbed ||
         shared_.image.stored_bytes() <= kCheapScrub;
}

/// Returns whether it found damage that no replica had written.
bool Recovery::roll_back(bool scrub, ras::Action action) {
  Image& image = shared_.image;
  std::vector<Damage> damage(sides_.size());
  for (;;) {
    on_each([&](Side& side, std::size_t i) {
      damage[i] = assess(side.replica, side.sums, image, scrub);
    });
    if (image.newest().state.checksum() != image.newest().state_sum) {
      if (!image.rewind()) stop({}, "the checkpoint's registers are damaged");
    } else if (const auto lost = repair_image(damage, scrub); !lost) {
      break;
    } else if (!image.rewind()) {
      stop(ras::Part::page("image", *lost),
           fmt::format("every copy of the page at {:#x} is damaged", address_of(*lost).value));
    }
    scrub = true;  // The ledgers no longer say which pages differ.
  }

  shared_.log.rewind(image.newest().position, shared_.script);
  // All drop the same translations, or one would be far slower than the other for a while.
  std::vector<PageNumber> replaced;
  for (const Damage& each : damage) {
    std::ranges::set_union(std::exchange(replaced, {}), each.pages, std::back_inserter(replaced));
  }
  on_each([&](Side& side, std::size_t i) {
    restore(side.replica, side.sums, image, damage[i]);
    side.replica.platform().pages_replaced(replaced);
    // A shadow of a damaged page table may outlive the damage.
    if (shared_.pace.failures() % kFlushEvery == 0) side.replica.memory().drop_all_translations();
  });

  const auto severity =
      action == ras::Action::outvoted ? ras::Severity::corrected : ras::Severity::recoverable;
  bool found = false;
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    Scrubber& scrubber = sides_[i]->scrubber;
    const std::vector<PageNumber> lost = std::exchange(sides_[i]->lost, {});
    for (const PageNumber page : lost) scrubber.report(page, severity, "machine_check", action);
    for (const PageNumber page : damage[i].latent) {
      if (std::ranges::count(lost, page) == 0) scrubber.report(page, severity, "scrub", action);
    }
    found = found || !lost.empty() || !damage[i].latent.empty();
  }
  return found;
}

/// Verifies what is about to be restored. Returns a page that is lost, if any is.
std::optional<PageNumber> Recovery::repair_image(std::span<const Damage> damage, bool scrub) {
  const Image& image = shared_.image;
  PageSet needed;
  for (const Damage& each : damage) {
    for (const PageNumber page : each.pages) needed.insert(page);
  }
  for (PageNumber page = 0; page < image.page_count(); ++page) {
    if ((!scrub && !needed.contains(page)) || image.intact(page)) continue;
    std::vector<ByteView> copies(sides_.size());
    std::ranges::transform(sides_, copies.begin(),
                           [page](Side* side) { return side->replica.memory().page(page); });
    if (!image.repair(page, copies)) return page;
    sides_[1]->scrubber.report_in_image(page, "scrub");
  }
  return std::nullopt;
}

void Recovery::give_up(const Divergence& divergence) {
  constexpr std::size_t kMostNamed = 3;
  std::string message = fmt::format("the replicas diverged {} times in a row; last, {}", kGiveUpAt,
                                    divergence.reason);
  for (std::size_t i = 0; i < std::min(suspects_.size(), kMostNamed) && suspects_[i].likely; ++i) {
    message += i == 0 ? ". The guest may be running an instruction that could not be rewritten: "
                      : ", or ";
    message +=
        fmt::format("{} at {:#x}", x86::name_of(suspects_[i].kind), suspects_[i].address.value);
  }
  if (shared_.pace.reads_code()) {
    message += ". The guest seems to keep reading its own code, where a rendezvous needs a jump";
  }
  stop({}, message);
}

void Recovery::stop(ras::Part part, const std::string& reason) {
  shared_.health.stop(std::move(part), "recovery", "cannot recover: " + reason,
                      describe_differences(*sides_[0], *sides_[1], shared_.log.disputed()));
}

void Recovery::on_each(const std::function<void(Side&, std::size_t)>& job) {
  std::vector<std::future<void>> jobs;
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    jobs.push_back(sides_[i]->worker.start([&, i] { job(*sides_[i], i); }));
  }
  join(jobs);
}

}  // namespace twinvm
