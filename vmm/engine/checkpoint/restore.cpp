#include "engine/checkpoint/restore.h"

namespace twinvm {

Damage assess(Replica& replica, PageSums& sums, const Image& image, bool scrub) {
  replica.abandon();
  const GuestMemory& memory = replica.memory();
  PageSet written = sums.touched();
  PageSet pages = scrub ? memory.used_pages() : PageSet{};
  for (PageNumber page = 0; page < memory.page_count(); ++page) {
    // A leader's sums is ahead of the image by the snapshots that were never committed.
    if (sums.sum(page) != image.page(page).sum) written.insert(page);
    if (scrub && image.page(page).sum != 0) pages.insert(page);
  }
  pages |= written;

  Damage damage;
  pages.for_each([&](PageNumber page) {
    const Checksum sum = image.page(page).sum;
    if (sums.sum(page) != sum) sums.set(page, sum);
    if (page_checksum(memory.page(page)) == sum) return;
    damage.pages.push_back(page);
    if (!written.contains(page)) damage.latent.push_back(page);
  });
  return damage;
}

void restore(Replica& replica, PageSums& sums, const Image& image, const Damage& damage) {
  for (const PageNumber page : damage.pages) {
    copy_bytes(image.page(page).bytes(), replica.memory().page(page));
  }
  sums.reopen();
  replica.restore(image.newest().state);
}

void return_to(const Image& image, Replica& replica, PageSums& sums, bool scrub) {
  const Damage damage = assess(replica, sums, image, scrub);
  restore(replica, sums, image, damage);
  replica.platform().pages_replaced(damage.pages);
}

}  // namespace twinvm
