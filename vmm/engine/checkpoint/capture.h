#pragma once

#include <functional>

#include "engine/checkpoint/image.h"

// The one way to copy a whole machine, and the one way to put it back.
namespace twinvm {

/// A guest at one moment. The World has confirmed just the requests before it.
struct Still {
  Replica& replica;
  /// If there is one it stands for the replica, which may be running on.
  const Image* image = nullptr;
  Instant stopped;
  /// Changes whenever the engine has used the replica's log bits. Until then they are a visitor's.
  unsigned era = 0;
  bool reliable = false;

  // These throw an Error rather than give a damaged part of the image.
  ReplicaState state() const;
  ByteView page(PageNumber number) const;

  /// Visits the pages that differ from `sums`, and brings those up to date.
  void for_each_change(PageSums& sums, const PageSums::Visit& visit) const;
};

using Visitor = std::function<void(const Still&)>;

/// Copies the state, and the pages that differ from `sums`. Those beyond `most_copied` bytes are
/// only lent.
Snapshot capture(const Still& still, PageSums& sums, PagePool& pool,
                 std::size_t most_copied = SIZE_MAX);

/// What a replica is put back to.
struct Original {
  using Pages = std::function<const StoredPage&(PageNumber)>;

  Original(const ReplicaState& its_state, Pages pages) : state(its_state), page(std::move(pages)) {}
  Original(const Image& image)
      : Original(image.newest().state, std::bind_front(&Image::page, &image)) {}

  const ReplicaState& state;
  Pages page;
};

/// The pages in which a replica differs from an Original.
struct Damage {
  std::vector<PageNumber> pages;
  std::vector<PageNumber> latent;  ///< Those that nothing wrote: they were hit by a fault.
};

/// Stops a replica for good, and looks at the pages that it has written or, for a scrub, at all.
Damage assess(Replica& replica, PageSums& sums, const Original& original, bool scrub = false);

/// Puts back the state and these pages. Throws an Error with status 123 if one is damaged.
void restore(Replica& replica, PageSums& sums, const Original& original, const Damage& damage);

inline void restore(Replica& replica, PageSums& sums, const Original& original) {
  restore(replica, sums, original, assess(replica, sums, original));
}

}  // namespace twinvm
