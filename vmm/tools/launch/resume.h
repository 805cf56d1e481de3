#pragma once

#include "tools/launch/options.h"

namespace twinvm::launch {

struct ResumeOptions {
  RunOptions run;
  RunOptions::Resume resume;
  std::string directory;
};

int resume(const ResumeOptions& given);

}  // namespace twinvm::launch
