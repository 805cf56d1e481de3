#pragma once

#include <functional>

#include "engine/checkpoint/image.h"

namespace twinvm {

/// The guest at one moment, for a Visitor. The World has confirmed just the requests before it.
struct Still {
  /// In reliable mode, the verified checkpoint. The replica may then be running on. In performance
  /// mode, the mirror if there is one.
  const Image* image = nullptr;
  Replica& replica;
  Instant stopped;

  /// Changes whenever the engine has used the replica's log bits. Until then they are the
  /// visitor's.
  unsigned era = 0;
  bool reliable = false;
};

using Visitor = std::function<void(const Still&)>;

}  // namespace twinvm
