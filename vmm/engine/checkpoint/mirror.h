#pragma once

#include "engine/checkpoint/scrubber.h"

namespace twinvm {

/// A checkpoint image of a lone replica, from which the pages that it has not written since can be
/// repaired. Nothing checks what it does write. The replica's log bits are the mirror's, and it
/// must be stopped for every call.
class Mirror {
 public:
  Mirror(Replica& replica, ras::Health& health, std::uint64_t scrub_rate);

  /// Brings the image up to date, and patrols.
  void refresh();

  bool absorb(const Poison& poison) { return scrubber_.absorb(poison, false); }
  const Image& image() const { return image_; }

 private:
  Replica& replica_;
  ras::Health& health_;
  PagePool pool_;
  Image image_;
  std::mutex mutex_;
  PageSums sums_;
  Scrubber scrubber_;
};

}  // namespace twinvm
