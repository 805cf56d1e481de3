#include "storage/durable/tracker.h"
#include "base/usage.h"

namespace twinvm::durable {

void Tracker::look(const Still& still) {
  if (!sums_) sums_.emplace(still.replica.memory());
  const bool logs = still.image == nullptr && logging_era_ == still.era;
  if (!logs) sums_->stop_watching();
  const Duration began = thread_cpu_time();
  still.for_each_change(*sums_, std::bind_front(&Tracker::note, this));
  if (logs || still.image != nullptr) return;
  if (thread_cpu_time() - began <= survey_budget_) return;
  sums_->watch();
  logging_era_ = still.era;
}

void Tracker::note(PageNumber page, Checksum sum) {
  since_full_.insert(page);
  since_saved_.insert(page);
  if (sum == 0) return used_.erase(page);
  used_.insert(page);
}

const PageSet& Tracker::pages_of(Kind kind) const {
  if (kind == Kind::full) return used_;
  return kind == Kind::diff ? since_full_ : since_saved_;
}

std::size_t Tracker::count(Kind kind) const { return pages_of(kind).count(); }

std::vector<StoredPage> Tracker::copy(const Still& still, Kind kind, PagePool& pool) {
  PageSums& sums = sums_.value();
  std::vector<StoredPage> pages;
  PageSet{pages_of(kind)}.for_each([&](PageNumber number) {
    StoredPage& page = pages.emplace_back(pool.store(number, sums.sum(number), still.page(number)));
    if (page.sum == 0 || still.image != nullptr || sums.was_logged(number)) return;
    // A fault sets no log bit, and in performance mode what it leaves is the guest's state.
    page.sum = page_checksum(page.bytes());
    if (sums.set(number, page.sum)) note(number, page.sum);
  });
  return pages;
}

void Tracker::saved(Kind kind) {
  since_saved_.clear();
  if (kind == Kind::full) since_full_.clear();
}

}  // namespace twinvm::durable
