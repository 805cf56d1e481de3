#include "storage/durable/series.h"

#include <random>

#include "base/finally.h"
#include "base/format/serial.h"
#include "storage/durable/group.h"

namespace twinvm::durable {
namespace {

/// Bounds how many files a resume reads, and how much one damaged file takes with it.
constexpr std::uint64_t kMostSteps = 16;
constexpr std::uint64_t kMostSavesOnOneFull = 128;
/// Below this it is not worth the risk to have much depend on one file.
constexpr std::uint64_t kSmallSize = 16 * kMiB;
/// Hashing all of RAM may take this part of the time.
constexpr int kSurveyShare = 100;

std::uint64_t random_run() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>{}(device);
}

Checksum sum_of_state(const Checkpoint& checkpoint) {
  return checksum(serialise(checkpoint.world), checkpoint.replica.checksum());
}

}  // namespace

Series::Series(Parts parts, Settings settings, const Header* resumed)
    : parts_(std::move(parts)),
      header_{.run = resumed != nullptr ? resumed->run : random_run(),
              .number = parts_.directory.next_number(),
              .settings = std::move(settings)},
      tracker_(header_.settings.save_every / kSurveyShare) {
  if (resumed != nullptr) full_positions_[resumed->number] = resumed->journal;
}

Kind Series::choose_kind() const {
  const auto saves_little = [&](Kind kind) {
    return 2 * tracker_.count(kind) >= tracker_.count(Kind::full) + attached_.size();
  };
  // The journal can be cut only at a full checkpoint.
  const std::uint64_t journalled = parts_.journal.volume() - since_.journal_volume;
  if (since_.full == 0 || saves_little(Kind::step) ||
      header_.number - since_.full >= kMostSavesOnOneFull ||
      journalled > std::max(since_.full_bytes, kSmallSize)) {
    return Kind::full;
  }
  if (since_.steps < kMostSteps && since_.step_bytes < since_.full_bytes) return Kind::step;
  const bool worth_a_diff = since_.full_bytes >= kSmallSize && !saves_little(Kind::diff) &&
                            2 * since_.diff_bytes < since_.full_bytes;
  return worth_a_diff ? Kind::diff : Kind::full;
}

void Series::capture(const Still& still, bool last) {
  if (!pool_) pool_ = std::make_unique<PagePool>();
  tracker_.look(still);
  Draft draft{choose_kind(), {header_, parts_.origin, still.state()}};
  draft.pages = tracker_.copy(still, draft.kind, *pool_);
  capture_world(draft);
  draft.sum = sum_of_state(draft.checkpoint);

  Header& header = draft.checkpoint.header;
  if (draft.kind != Kind::full) header.parent = draft.kind == Kind::diff ? since_.full : previous_;
  header.digest = tracker_.digest();
  header.last = last;
  header.counts.statistics = parts_.health.telemetry().statistics();
  for (const auto& [part, account] : parts_.health.summary().parts) {
    header.counts.parts[part] = account.errors;
  }
  header.settings.reliable = still.reliable;
  draft.journal_volume = parts_.journal.volume();
  header.journal = parts_.journal.mark();
  draft_ = std::move(draft);
}

void Series::capture_world(Draft& draft) {
  const Sums none;
  const Sums* parent = draft.kind == Kind::step ? &attached_ : &since_.attached;
  if (draft.kind == Kind::full) parent = &none;

  attachments_.begin([&](PageNumber number, ByteView page) {
    const Checksum sum = page_checksum(page);
    if (sum == 0) return;
    draft.attached[number] = sum;
    const auto before = parent->find(number);
    if (before != parent->end() && before->second == sum) return;
    draft.attachments.push_back({number, sum, pool_->copy(page)});
  });
  draft.checkpoint.world = parts_.host.save(attachments_);
  for (const auto& [number, sum] : *parent) {
    if (!draft.attached.contains(number)) draft.attachments.push_back({number});
  }
}

Series::Written Series::write() {
  Draft& draft = draft_.value();
  const Finally done{[&] {
    parts_.journal.abandon();  // Unless it is settled.
    const bool large = draft.kind == Kind::full;
    draft_.reset();
    if (large) pool_.reset();
  }};
  std::vector<state::PageView> pages;
  pages.reserve(draft.pages.size());
  for (const StoredPage& page : draft.pages) pages.push_back({page.number, page.sum, page.bytes()});

  const std::uint64_t number = header_.number;
  const std::uint64_t bytes = parts_.directory.publish(
      number, draft.kind,
      [&](state::Sink sink) {
        write_checkpoint(std::move(sink), draft.checkpoint, draft.attachments, pages);
        if (sum_of_state(draft.checkpoint) != draft.sum ||
            (draft.kind == Kind::full && checksum(parts_.origin->description) != origin_sum_)) {
          fail("the guest's state was damaged on its way to being saved");
        }
      },
      [&] { parts_.journal.settle(); });
  account(draft, bytes);

  const std::uint64_t oldest = parts_.directory.prune(oldest_marked(parts_.directory));
  if (const auto known = full_positions_.find(oldest); known != full_positions_.end()) {
    parts_.journal.forget_before(known->second);
    full_positions_.erase(full_positions_.begin(), known);
  }
  return {number, draft.kind, pages.size(), bytes};
}

void Series::account(Draft& draft, std::uint64_t bytes) {
  const Header& header = draft.checkpoint.header;
  tracker_.saved(draft.kind);
  previous_ = header_.number++;
  attached_ = std::move(draft.attached);
  switch (draft.kind) {
    case Kind::full:
      since_ = {header.number, bytes, draft.journal_volume, attached_};
      full_positions_[header.number] = header.journal;
      break;
    case Kind::diff:
      since_.diff_bytes = bytes;
      since_.steps = since_.step_bytes = 0;
      break;
    case Kind::step:
      ++since_.steps;
      since_.step_bytes += bytes;
      break;
  }
}

}  // namespace twinvm::durable
