#pragma once

#include <vector>

#include "engine/checkpoint/image.h"

namespace twinvm {

/// The pages in which a replica is not the checkpoint.
struct Damage {
  std::vector<PageNumber> pages;
  std::vector<PageNumber>
      latent;  ///< Those among them that nothing wrote: they were hit by a fault.
};

/// Looks at the pages that the replica wrote since the checkpoint or, for a scrub, at all of them.
/// The replica must be stopped.
Damage assess(Replica& replica, PageSums& sums, const Image& image, bool scrub);

/// Puts the replica back to the checkpoint, whose pages in `damage` must have been verified.
/// The platform has yet to be told of the pages.
void restore(Replica& replica, PageSums& sums, const Image& image, const Damage& damage);

/// Both of those, and it tells the platform. For an image that is known to be sound.
void return_to(const Image& image, Replica& replica, PageSums& sums, bool scrub = false);

}  // namespace twinvm
