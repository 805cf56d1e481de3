#include "engine/checkpoint/fallback.h"

namespace twinvm {

void Fallback::propose(const Still& still) {
  const GuestMemory& memory = still.replica.memory();
  const Image* source = still.image;
  const PageSet used = source != nullptr ? PageSet{} : memory.used_pages();
  Snapshot& snapshot = candidate_.emplace();
  snapshot.state = source != nullptr ? source->newest().state : still.replica.save();
  candidate_sum_ = source != nullptr ? source->newest().state_sum : snapshot.state.checksum();
  for (PageNumber page = 0; page < memory.page_count(); ++page) {
    const ByteView bytes = source != nullptr ? source->page(page).bytes() : memory.page(page);
    const Checksum sum = source != nullptr     ? source->page(page).sum
                         : used.contains(page) ? page_checksum(bytes)
                                               : 0;
    if (sum == image_.page(page).sum) continue;
    snapshot.pages.push_back({page, sum, sum == 0 ? nullptr : pool_.copy(bytes)});
  }
}

bool Fallback::accept() {
  if (!candidate_) return false;
  image_.commit(std::move(*candidate_), candidate_sum_, 0);
  image_.forget_before(1);
  candidate_.reset();
  return true;
}

bool Fallback::restore(Replica& replica) {
  candidate_.reset();
  if (image_.newest().state.checksum() != image_.newest().state_sum) return false;
  for (PageNumber page = 0; page < image_.page_count(); ++page) {
    if (!image_.intact(page) && !image_.repair(page, {})) return false;
  }

  replica.abandon();
  GuestMemory& memory = replica.memory();
  const PageSet used = memory.used_pages();
  std::vector<PageNumber> replaced;
  for (PageNumber page = 0; page < memory.page_count(); ++page) {
    const StoredPage& stored = image_.page(page);
    if ((used.contains(page) ? page_checksum(memory.page(page)) : 0) == stored.sum) continue;
    copy_bytes(stored.bytes(), memory.edit(address_of(page), kPageSize));
    replaced.push_back(page);
  }
  replica.restore(image_.newest().state);
  replica.platform().pages_replaced(replaced);
  return true;
}

}  // namespace twinvm
