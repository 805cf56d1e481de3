#pragma once

#include "tools/launch/options.h"

namespace twinvm::launch {

struct ExecOptions {
  RunOptions run;
  Arguments program;
};

int exec(ExecOptions options);

}  // namespace twinvm::launch
