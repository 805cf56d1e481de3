#include "engine/checkpoint/page_sums.h"

namespace twinvm {
namespace {

// Most pages are filled once and then only read. One that came back has shown that it is not such
// a page, and is worth watching for about as long as a fault would cost.
constexpr unsigned kEpochsToCool = 6;
constexpr unsigned kEpochsToCoolAgain = 40;

/// A page's part in the digest, which is their sum.
Checksum share(PageNumber page, Checksum sum) {
  return sum == 0 ? 0 : checksum(bytes_of(std::array{page, sum}));
}

}  // namespace

PageSums::Entry& PageSums::entry(PageNumber page) {
  if (page >= entries_.size()) entries_.resize(page + 1);
  return entries_[page];
}

bool PageSums::set(PageNumber page, Checksum sum) {
  if (this->sum(page) == sum) return false;
  Entry& known = entry(page);
  digest_ += share(page, sum) - share(page, std::exchange(known.sum, sum));
  known.still_for = 0;
  return true;
}

bool PageSums::put(PageNumber page, Checksum sum, ByteView bytes) {
  copy_bytes(bytes, memory_.page(page));
  set(page, page_checksum(memory_.page(page)));
  return this->sum(page) == sum;
}

PageSet PageSums::touched() {
  logged_ = watching_ ? memory_.read_log_bits() : memory_.used_pages();
  if (watching_) discarded_ |= memory_.take_discarded();
  for (PageNumber page = 0; !watching_ && page < entries_.size(); ++page) discarded_.insert(page);
  PageSet pages = logged_;
  discarded_.for_each([&](PageNumber page) {
    if (sum(page) != 0) pages.insert(page);
  });
  return pages;
}

PageSet PageSums::watch() {
  // The guest may be running, so no write must fall between the look and the clearing.
  memory_.set_logging(true);
  if (!watching_) memory_.clear_log_bits(memory_.read_log_bits());
  PageSet pages = touched();
  if (std::exchange(watching_, true)) memory_.clear_log_bits(logged_);
  memory_.take_discarded();
  for (Entry& known : entries_) known = {.sum = known.sum};
  logged_ = discarded_ = {};
  return pages;
}

Checksum PageSums::current_sum(PageNumber page) const {
  // Reading a discarded page would make the host map it again.
  if (discarded_.contains(page) && !logged_.contains(page)) return 0;
  return page_checksum(memory_.page(page));
}

void PageSums::update(const PageSet& pages, const Visit& visit) {
  pages.for_each([&](PageNumber page) {
    if (set(page, current_sum(page))) visit(page, sum(page));
  });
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
    const bool has_bytes = copy != nullptr && copy->sum != 0;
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

void PageSums::close_epoch() {
  reopen();
  if (!watching_) return;
  PageSet cold;
  logged_.for_each([&](PageNumber page) {
    Entry& known = entry(page);
    if (known.still_for++ < (known.cooled_before ? kEpochsToCoolAgain : kEpochsToCool)) return;
    known = {.sum = known.sum, .cooled_before = true};
    cold.insert(page);
  });
  memory_.clear_log_bits(std::move(cold));
}

}  // namespace twinvm
