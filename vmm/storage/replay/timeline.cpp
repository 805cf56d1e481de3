#include "storage/replay/timeline.h"

#include "base/error.h"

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

void Timeline::add(std::uint64_t position, Snapshot snapshot) {
  if (most_snapshots == 0) return;
  entries_.push_back({position, std::move(snapshot)});
  const auto too_much = [this] {
    std::size_t pages = 0;
    for (const Entry& entry : entries_) pages += entry.snapshot.pages.size();
    return entries_.size() > most_snapshots || pages * kPageSize > kMostSnapshotBytes;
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

void Timeline::forget_from(std::uint64_t position) {
  while (!entries_.empty() && entries_.back().position >= position) entries_.pop_back();
}

std::uint64_t Timeline::restore(Replica& replica, PageSums& sums) const {
  const StoredPage zeros;
  std::vector<const StoredPage*> wanted(replica.memory().page_count(), &zeros);
  const auto want = [&](const Snapshot& snapshot) {
    for (const StoredPage& page : snapshot.pages) {
      if (page.number >= wanted.size()) fail("the recording has a page outside its RAM");
      wanted[page.number] = &page;
    }
  };
  want(first_);
  for (const Entry& entry : entries_) want(entry.snapshot);
  twinvm::restore(replica, sums,
                  {(entries_.empty() ? first_ : entries_.back().snapshot).state,
                   [&](PageNumber page) -> const StoredPage& { return *wanted[page]; }});
  return entries_.empty() ? 0 : entries_.back().position;
}

}  // namespace twinvm::replay
