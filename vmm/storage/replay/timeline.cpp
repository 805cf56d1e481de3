#include "storage/replay/timeline.h"

namespace twinvm::replay {
namespace {

constexpr std::size_t kMostSnapshotBytes = 512 * kMiB;

/// Gives `later` the pages of `earlier` that it has no newer copy of.
void absorb(Snapshot& later, Snapshot earlier) {
  std::vector<StoredPage> pages;
  std::set_union(std::move_iterator{later.pages.begin()}, std::move_iterator{later.pages.end()},
                 std::move_iterator{earlier.pages.begin()}, std::move_iterator{earlier.pages.end()},
                 std::back_inserter(pages),
                 [](const StoredPage& a, const StoredPage& b) { return a.number < b.number; });
  later.pages = std::move(pages);
}

}  // namespace

Timeline::Timeline(const Snapshot& first, Replica& replica, PageSums& sums, Player& player,
                   std::size_t most_snapshots)
    : first_(first),
      replica_(replica),
      sums_(sums),
      player_(player),
      most_snapshots_(most_snapshots) {}

void Timeline::add(Snapshot snapshot) {
  entries_.push_back({player_.position(), std::move(snapshot)});
  const auto too_much = [this] {
    std::size_t pages = 0;
    for (const Entry& entry : entries_) pages += entry.snapshot.pages.size();
    return entries_.size() > most_snapshots_ || pages * kPageSize > kMostSnapshotBytes;
  };
  while (entries_.size() > 1 && too_much()) thin_out();
}

/// Drops the snapshot that leaves the smallest gap for its age.
void Timeline::thin_out() {
  const auto loss = [this](std::size_t i) {
    const std::uint64_t gap = entries_[i + 1].position - (i == 0 ? 0 : entries_[i - 1].position);
    const std::uint64_t age = entries_.back().position - entries_[i].position + 1;
    return static_cast<double>(gap) / static_cast<double>(age);
  };
  std::size_t least = 0;
  for (std::size_t i = 1; i + 1 < entries_.size(); ++i) {
    if (loss(i) < loss(least)) least = i;
  }
  absorb(entries_[least + 1].snapshot, std::move(entries_[least].snapshot));
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(least));
}

void Timeline::rewind(std::uint64_t position) {
  forget_from(position + 1);
  restore_newest();
}

void Timeline::forget_from(std::uint64_t position) {
  while (!entries_.empty() && entries_.back().position >= position) entries_.pop_back();
}

void Timeline::restore_newest() {
  replica_.abandon();
  GuestMemory& memory = replica_.memory();
  const StoredPage zeros;
  std::vector<const StoredPage*> wanted(memory.page_count(), &zeros);
  for (const StoredPage& page : first_.pages) wanted[page.number] = &page;
  for (const Entry& entry : entries_) {
    for (const StoredPage& page : entry.snapshot.pages) wanted[page.number] = &page;
  }

  const PageSet touched = sums_.touched();
  std::vector<PageNumber> replaced;
  for (PageNumber number = 0; number < wanted.size(); ++number) {
    const StoredPage& page = *wanted[number];
    if (sums_.sum(number) == page.sum && !touched.contains(number)) continue;
    sums_.set(number, page.sum);
    if (same_bytes(memory.page(number), page.bytes())) continue;
    copy_bytes(page.bytes(), memory.page(number));
    replaced.push_back(number);
  }
  sums_.reopen();
  replica_.restore(entries_.empty() ? first_.state : entries_.back().snapshot.state);
  replica_.platform().pages_replaced(replaced);
  player_.set_position(entries_.empty() ? 0 : entries_.back().position);
}

}  // namespace twinvm::replay
