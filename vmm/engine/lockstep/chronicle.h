#pragma once

#include "engine/checkpoint/image.h"
#include "engine/lockstep/record.h"

namespace twinvm {

/// Is told a pair's history, each part once no rollback can change it. Calls never overlap, and
/// hold up the follower.
class Chronicle {
 public:
  virtual ~Chronicle() = default;

  /// The first checkpoint.
  virtual void begin(const Image& image) = 0;

  /// The next step. When the pair pauses or the guest ends, every step has been told, and the last
  /// is a checkpoint.
  virtual void append(const Record& record) = 0;
};

}  // namespace twinvm
