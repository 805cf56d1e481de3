#include "storage/durable/tracker.h"
#include "base/usage.h"

namespace twinvm::durable {

void Tracker::look(const Still& still) {
  GuestMemory& memory = still.replica.memory();
  if (!sums_) sums_.emplace(memory);
  just_hashed_.clear();
  if (still.image != nullptr) {
    for (PageNumber page = 0; page < memory.page_count(); ++page) {
      note(page, still.image->page(page).sum);
    }
    return;
  }
  if (logging_era_ == still.era) return follow_log_bits(memory);

  const Duration began = thread_cpu_time();
  survey(memory);
  if (thread_cpu_time() - began <= survey_budget_) return;
  memory.set_logging(true);
  memory.clear_log_bits(memory.read_log_bits());
  logging_era_ = still.era;
}

void Tracker::note(PageNumber page, Checksum sum) {
  PageSums& sums = sums_.value();
  if (sums.sum(page) == sum) return;
  sums.set(page, sum);
  since_full_.insert(page);
  since_saved_.insert(page);
  if (sum == 0) return used_.erase(page);
  used_.insert(page);
}

void Tracker::survey(GuestMemory& memory) {
  just_hashed_ = memory.used_pages();
  PageSet pages = used_;
  (pages |= just_hashed_).for_each([&](PageNumber page) {
    note(page, just_hashed_.contains(page) ? page_checksum(memory.page(page)) : 0);
  });
}

void Tracker::follow_log_bits(GuestMemory& memory) {
  PageSums& sums = sums_.value();
  std::vector<StoredPage> changed;
  just_hashed_ = sums.touched();
  just_hashed_.for_each([&](PageNumber page) {
    const Checksum sum = page_checksum(memory.page(page));
    if (sum != sums.sum(page)) changed.push_back({page, sum});
    note(page, sum);
  });
  sums.close_epoch(changed);
}

const PageSet& Tracker::pages_of(Kind kind) const {
  if (kind == Kind::full) return used_;
  return kind == Kind::diff ? since_full_ : since_saved_;
}

std::size_t Tracker::count(Kind kind) const {
  std::size_t count = 0;
  pages_of(kind).for_each([&](PageNumber) { ++count; });
  return count;
}

std::vector<StoredPage> Tracker::copy(const Still& still, Kind kind, PagePool& pool) {
  const PageSums& sums = sums_.value();
  std::vector<StoredPage> pages;
  PageSet{pages_of(kind)}.for_each([&](PageNumber number) {
    StoredPage& page = pages.emplace_back(StoredPage{number, sums.sum(number)});
    if (page.sum == 0) return;
    if (still.image != nullptr) {
      page.buffer = pool.copy(verified_page(*still.image, number));
      return;
    }
    page.buffer = pool.copy(still.replica.memory().page(number));
    // A fault sets no log bit, and in performance mode what it leaves is the guest's state.
    if (!just_hashed_.contains(number)) note(number, page.sum = page_checksum(page.bytes()));
  });
  return pages;
}

void Tracker::saved(Kind kind) {
  since_saved_.clear();
  if (kind == Kind::full) since_full_.clear();
}

ReplicaState state_of(const Still& still) {
  if (still.image == nullptr) return still.replica.save();
  ReplicaState state = still.image->newest().state;
  if (state.checksum() != still.image->newest().state_sum) {
    fail("the checkpoint in memory is damaged");
  }
  return state;
}

ByteView verified_page(const Image& image, PageNumber number) {
  if (!image.intact(number) && !image.repair(number, {})) {
    fail("the page at {:#x} of the checkpoint in memory is damaged", address_of(number).value);
  }
  return image.page(number).bytes();
}

}  // namespace twinvm::durable
