#pragma once

#include <map>

#include "engine/checkpoint/page_pool.h"
#include "engine/replica/memory.h"

namespace twinvm {

/// Finds the pages that a guest writes just before a rendezvous. The turns of a loop may differ in
/// memory alone, and a standby has only these pages to tell the right one by.
class HotPages {
 public:
  /// Turns that are further apart than this are few enough to be tried one by one.
  static constexpr Duration kWatch = 250us;

  /// The guest should run for `kWatch` afterwards.
  explicit HotPages(GuestMemory& memory);

  /// Some of the pages of a checkpoint that have changed since.
  std::map<PageNumber, Bytes> among(const std::vector<StoredPage>& changed) const;

 private:
  std::map<PageNumber, Checksum> sums_;
};

}  // namespace twinvm
