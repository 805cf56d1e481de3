#include "lockstep/recovery.h"

#include <algorithm>

#include "base/error.h"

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

void Recovery::recover(const Divergence& divergence, Instant detected) {
  Telemetry& telemetry = shared_.telemetry;
  telemetry.count([](Statistics& all) { ++all.divergences; });
  telemetry.emit({Event::Kind::divergence, {{"reason", divergence.reason}}});
  shared_.host.retract();
  shared_.pace.on_rollback(divergence.kind == Divergence::Kind::overrun);

  const unsigned failures = shared_.pace.failures();
  if (failures >= kGiveUpAt) give_up(divergence);
  const bool curing = failures == kCureAt || failures == kCureSinglyAt;
  // Now, as generated code may be gone after the rollback.
  if (curing) suspects_ = find_suspects(*sides_[0]);
  if (failures == kOlderGenerationAt) shared_.image.rewind();
  if (failures == kOtherCoresAt) change_cores_();

  const bool scrub = wants_scrub(divergence);
  rollbacks_since_scrub_ = scrub ? 0 : rollbacks_since_scrub_ + 1;
  roll_back(scrub);
  if (curing) try_cures(failures == kCureSinglyAt);

  const Duration took = Clock::now() - detected;
  telemetry.count([&](Statistics& all) {
    ++all.rollbacks;
    all.scrubs += scrub ? 1 : 0;
    all.overhead += took;
    all.recovery.add(took);
  });
  telemetry.emit({Event::Kind::rollback,
                  {{"attempt", std::int64_t{failures}},
                   {"scope", scrub ? "all memory" : "logged pages"},
                   {"replayed_records", static_cast<std::int64_t>(shared_.script.size())},
                   {"milliseconds", to_seconds(took) * 1e3}}});
}

/// A flip in a clean page survives a rollback of the logged ones. Shrinking epochs can commit on
/// the way back to it, so a scrub also comes every few rollbacks, and always when it is cheap.
bool Recovery::wants_scrub(const Divergence& divergence) const {
  constexpr std::size_t kCheapScrub = 16 * kMiB;
  constexpr unsigned kMostUnscrubbed = 3;
  return divergence.kind == Divergence::Kind::latent || shared_.pace.failures() >= kScrubAt ||
         rollbacks_since_scrub_ >= kMostUnscrubbed || shared_.image.stored_bytes() <= kCheapScrub;
}

void Recovery::roll_back(bool scrub) {
  Image& image = shared_.image;
  std::array<Damage, 2> damage;
  for (;;) {
    on_both([&](Side& side, std::size_t i) {
      damage[i] = assess(side.replica, side.ledger, image, scrub);
    });
    const auto lost = repair_image(damage, scrub);
    if (!lost) break;
    if (!image.rewind()) throw Error{"cannot recover: " + *lost, status::kUnrecovered};
    scrub = true;  // The ledgers no longer say which pages differ.
  }

  shared_.log.rewind(image.newest().position, shared_.script);
  // Both drop the same translations, or one would be far slower than the other for a while.
  std::vector<PageNumber> replaced;
  std::ranges::set_union(damage[0].pages, damage[1].pages, std::back_inserter(replaced));
  on_both([&](Side& side, std::size_t i) {
    restore(side.replica, side.ledger, image, damage[i]);
    side.replica.platform().pages_replaced(replaced);
    // A shadow of a damaged page table may outlive the damage.
    if (shared_.pace.failures() % kFlushEvery == 0) side.replica.memory().drop_all_translations();
    side.runner.disturb();
  });
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    for (const PageNumber page : damage[i].latent) {
      report_repair(name_of(sides_[i]->runner.role()), page);
    }
  }
}

/// Verifies what is about to be restored. Says what is lost, if anything is.
std::optional<std::string> Recovery::repair_image(const std::array<Damage, 2>& damage, bool scrub) {
  const Image& image = shared_.image;
  if (image.newest().state.checksum() != image.newest().state_sum) {
    return "the checkpoint's registers are damaged";
  }
  PageSet needed;
  for (const Damage& each : damage) {
    for (const PageNumber page : each.pages) needed.insert(page);
  }
  for (PageNumber page = 0; page < image.page_count(); ++page) {
    if ((!scrub && !needed.contains(page)) || image.intact(page)) continue;
    const std::array<ByteView, 2> copies{sides_[0]->replica.memory().page(page),
                                         sides_[1]->replica.memory().page(page)};
    if (!image.repair(page, copies)) {
      return fmt::format("every copy of the page at {:#x} is damaged", address_of(page).value);
    }
    report_repair("image", page);
  }
  return std::nullopt;
}

void Recovery::report_repair(std::string_view copy, PageNumber page) {
  shared_.telemetry.count([](Statistics& all) { ++all.pages_repaired; });
  shared_.telemetry.emit({Event::Kind::repair,
                          {{"replica", std::string{copy}},
                           {"physical", fmt::format("{:#x}", address_of(page).value)}}});
}

void Recovery::try_cures(bool singly) {
  // A trap on bytes that are not an instruction can spoil a run before it meets the real one.
  constexpr std::size_t kMostRuns = 24;
  const std::span all{suspects_};
  if (!singly) {
    try_cure(all.first(std::ranges::count_if(all, &Suspect::likely)));
    return;
  }
  for (std::size_t i = 0; i < std::min(all.size(), kMostRuns); ++i) {
    if (try_cure(all.subspan(i, 1))) return;
  }
}

bool Recovery::try_cure(std::span<const Suspect> suspects) {
  if (suspects.empty()) return false;
  Side& leader = *sides_[0];
  const Duration limit = (4 * shared_.pace.epoch() + 10ms) * shared_.pace.patience();
  std::optional<Cure> cure;
  leader.worker.start([&] { cure = prove(leader, shared_.script, suspects, limit); }).get();
  roll_back(false);
  if (!cure) return false;

  const auto position = shared_.script.begin() + static_cast<std::ptrdiff_t>(cure->script_index);
  shared_.script.insert(position, {.body = cure->rewrite, .confirmed = true});
  shared_.cured.insert(cure->address);
  shared_.pace.on_cure();
  shared_.telemetry.count([](Statistics& all) { ++all.instructions_rewritten; });
  shared_.telemetry.emit({Event::Kind::rewrite,
                          {{"instruction", std::string{x86::name_of(cure->kind)}},
                           {"address", fmt::format("{:#x}", cure->address.value)}}});
  return true;
}

void Recovery::give_up(const Divergence& divergence) const {
  constexpr std::size_t kMostNamed = 3;
  std::string message =
      fmt::format("cannot recover: the replicas diverged {} times in a row; last, {}", kGiveUpAt,
                  divergence.reason);
  for (std::size_t i = 0; i < std::min(suspects_.size(), kMostNamed) && suspects_[i].likely; ++i) {
    message += i == 0 ? ". The guest may be running an instruction that could not be rewritten: "
                      : ", or ";
    message +=
        fmt::format("{} at {:#x}", x86::name_of(suspects_[i].kind), suspects_[i].address.value);
  }
  throw Error{message, status::kUnrecovered};
}

void Recovery::on_both(const std::function<void(Side&, std::size_t)>& job) {
  std::array jobs{sides_[0]->worker.start([&] { job(*sides_[0], 0); }),
                  sides_[1]->worker.start([&] { job(*sides_[1], 1); })};
  join(jobs);
}

}  // namespace twinvm
