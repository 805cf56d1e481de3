#pragma once

#include "tools/launch/options.h"

namespace twinvm::launch {

struct StandbyOptions {
  RunOptions run;
  Arguments listen;
};

/// `twinvm standby`: waits for a primary, follows it, and goes on in its place if it is lost.
int stand_by(StandbyOptions options);

}  // namespace twinvm::launch
