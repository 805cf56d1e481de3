// Faults in the memory of a monitor that is another process, and a child of this one.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/inject/fault.h"

namespace twinvm::inject {

/// The pages of a process that are its own, in RAM, and neither a file's nor a stack's. There are
/// none once it has ended.
std::vector<std::uint64_t> heap_pages(pid_t process);

struct HeapFlip {
  std::uint64_t address = 0;
  unsigned bit = 0;
};

/// Flips any one bit of those, while the process stands still. Nothing if it has ended.
std::optional<HeapFlip> flip_in_heap(pid_t process, Random& random);

}  // namespace twinvm::inject
