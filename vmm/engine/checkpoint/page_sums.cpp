#include "engine/checkpoint/page_sums.h"

#include <algorithm>

namespace twinvm {
namespace {

// Most pages are filled once and then only read. One that came back has shown that it is not such
// a page, and is worth watching for about as long as a fault would cost.
constexpr unsigned kFirstPatience = 6;
constexpr unsigned kLaterPatience = 40;

/// A page's part in the digest, which is their sum.
Checksum share(PageNumber page, Checksum sum) {
  return sum == 0 ? 0 : checksum(bytes_of(std::array{page, sum}));
}

}  // namespace

PageSums::Entry& PageSums::entry(PageNumber page) {
  if (page >= entries_.size()) entries_.resize(page + 1);
  return entries_[page];
}

void PageSums::set(PageNumber page, Checksum sum) {
  Checksum& recorded = entry(page).sum;
  digest_ += share(page, sum) - share(page, recorded);
  recorded = sum;
}

PageSet PageSums::touched() {
  logged_ = memory_.read_log_bits();
  discarded_ |= memory_.take_discarded();
  PageSet pages = logged_;
  discarded_.for_each([&](PageNumber page) {
    if (sum(page) != 0) pages.insert(page);
  });
  return pages;
}

Checksum PageSums::current_sum(PageNumber page) const {
  // Reading a discarded page would make the host map it again.
  if (discarded_.contains(page) && !logged_.contains(page)) return 0;
  return page_checksum(memory_.page(page));
}

std::vector<StoredPage> PageSums::stage(PagePool& pool) {
  std::vector<StoredPage> changed;
  touched().for_each([&](PageNumber page) {
    const Checksum now = current_sum(page);
    if (now == sum(page)) return;
    changed.push_back({page, now, now == 0 ? nullptr : pool.copy(memory_.page(page))});
  });
  return changed;
}

std::vector<PageNumber> PageSums::compare(std::span<const StoredPage> staged, std::size_t enough) {
  PageSet pages = touched();
  for (const StoredPage& page : staged) pages.insert(page.number);

  std::vector<PageNumber> differing;
  auto next = staged.begin();
  pages.for_each([&](PageNumber page) {
    const StoredPage* copy = next != staged.end() && next->number == page ? &*next++ : nullptr;
    if (differing.size() == enough) return;
    // The checksum is this replica's own, and the bytes are the other's. The image takes both, so
    // a flip on the way there is caught when the page is next verified.
    const bool same_sum = current_sum(page) == (copy != nullptr ? copy->sum : sum(page));
    const bool has_bytes = copy != nullptr && copy->buffer;
    if (!same_sum || (has_bytes && !same_bytes(memory_.page(page), copy->bytes()))) {
      differing.push_back(page);
    }
  });
  return differing;
}

Checksum PageSums::digest() {
  Checksum digest = digest_;
  touched().for_each(
      [&](PageNumber page) { digest += share(page, current_sum(page)) - share(page, sum(page)); });
  return digest;
}

void PageSums::close_epoch(std::span<const StoredPage> changed) {
  for (const StoredPage& page : changed) {
    set(page.number, page.sum);
    entry(page.number).still_for = 0;
  }
  PageSet cold;
  logged_.for_each([&](PageNumber page) {
    Entry& watched = entry(page);
    if (watched.still_for++ < (watched.cooled_before ? kLaterPatience : kFirstPatience)) return;
    watched = {.sum = watched.sum, .cooled_before = true};
    cold.insert(page);
  });
  memory_.clear_log_bits(std::move(cold));
  reopen();
}

void PageSums::cool() {
  memory_.clear_log_bits(memory_.read_log_bits());
  for (Entry& watched : entries_) watched = {.sum = watched.sum};
  logged_ = discarded_ = {};
}

}  // namespace twinvm
