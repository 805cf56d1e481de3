#pragma once

#include "storage/replay/replay.h"
#include "tools/launch/options.h"

namespace twinvm::launch {

struct ReplayOptions {
  RunOptions run;  ///< Only the host, the report and gdb.
  bool verify = false;
  bool verify_to_end = false;
  Arguments files;

  replay::Replay::Verification verification() const {
    using enum replay::Replay::Verification;
    return verify_to_end ? to_end : verify ? to_next : none;
  }
};

int replay_file(ReplayOptions options);

}  // namespace twinvm::launch
