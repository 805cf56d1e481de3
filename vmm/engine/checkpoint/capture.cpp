#include "engine/checkpoint/capture.h"

#include "base/error.h"

namespace twinvm {

ReplicaState Still::state() const {
  if (image == nullptr) return replica.save();
  ReplicaState copy = image->newest().state;
  if (copy.checksum() != image->newest().state_sum) fail("the checkpoint in memory is damaged");
  return copy;
}

ByteView Still::page(PageNumber number) const {
  if (image == nullptr) return replica.memory().page(number);
  if (!image->intact(number) && !image->repair(number, {})) {
    fail("the page at {:#x} of the checkpoint in memory is damaged", address_of(number).value);
  }
  return image->page(number).bytes();
}

void Still::for_each_change(PageSums& sums, const PageSums::Visit& visit) const {
  if (image == nullptr) {
    sums.update(sums.touched(), visit);
    return sums.close_epoch();
  }
  for (PageNumber number = 0; number < replica.memory().page_count(); ++number) {
    const Checksum sum = image->page(number).sum;
    if (sums.set(number, sum)) visit(number, sum);
  }
}

Snapshot capture(const Still& still, PageSums& sums, PagePool& pool, std::size_t most_copied) {
  Snapshot snapshot{still.state()};
  still.for_each_change(sums, [&](PageNumber number, Checksum sum) {
    const ByteView bytes = still.page(number);
    if (snapshot.pages.size() < most_copied / kPageSize) {
      snapshot.pages.push_back(pool.store(number, sum, bytes));
    } else {
      // Reading a page that the guest has given back would make the host map it again.
      snapshot.pages.push_back(
          {number, sum, nullptr, (sum == 0 ? StoredPage{}.bytes() : bytes).data()});
    }
  });
  return snapshot;
}

Damage assess(Replica& replica, PageSums& sums, const Original& original, bool scrub) {
  replica.abandon();
  const GuestMemory& memory = replica.memory();
  const PageSet written = sums.touched();
  const PageSet used = scrub ? memory.used_pages() : PageSet{};
  Damage damage;
  for (PageNumber page = 0; page < memory.page_count(); ++page) {
    const Checksum sum = original.page(page).sum;
    // A leader's sums are ahead of the image by the checkpoints that were never committed.
    const bool moved_on = sums.sum(page) != sum;
    const bool suspect = written.contains(page) || (scrub && (sum != 0 || used.contains(page)));
    if (!moved_on && (!suspect || page_checksum(memory.page(page)) == sum)) continue;
    damage.pages.push_back(page);
    if (!moved_on && !written.contains(page)) damage.latent.push_back(page);
  }
  return damage;
}

void restore(Replica& replica, PageSums& sums, const Original& original, const Damage& damage) {
  for (const PageNumber number : damage.pages) {
    const StoredPage& page = original.page(number);
    if (sums.put(number, page.sum, page.bytes())) continue;
    throw Error{fmt::format("the page at {:#x} was damaged on its way back from the checkpoint",
                            address_of(number).value),
                status::kUnrecovered};
  }
  sums.reopen();
  replica.restore(original.state);
  replica.platform().pages_replaced(damage.pages);
}

}  // namespace twinvm
