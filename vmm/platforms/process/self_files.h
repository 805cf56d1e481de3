#pragma once

#include <string>

#include "platforms/process/call.h"

namespace twinvm::process {

/// The files in a process's directory in /proc that describe it, rather than its descriptors.
enum class SelfFile {
  cmdline,
  environ,
  auxv,
  maps,
  stat,
  statm,
  status,
  limits,
  children,
  smaps,
  smaps_rollup
};

/// `thread` is 0 for the whole process.
std::string describe(Process& process, SelfFile file, int thread);

}  // namespace twinvm::process
