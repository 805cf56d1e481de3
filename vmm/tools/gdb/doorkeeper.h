#pragma once

#include "base/fd.h"

namespace twinvm::gdb {

/// Says which connections may debug a guest. A Unix socket has its mode for that, but any user of
/// the machine can reach a port.
class Doorkeeper {
 public:
  /// Whether an accepted socket is a Unix one, or its other end is held by this process's user.
  /// The user is told of the first that is refused.
  bool operator()(const Fd& client);

 private:
  bool told_ = false;
};

}  // namespace twinvm::gdb
