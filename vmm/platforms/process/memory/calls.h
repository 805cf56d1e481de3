#pragma once

// What the memory calls share.

#include "platforms/process/call.h"
#include "platforms/process/memory/range.h"
#include "platforms/process/memory/regions.h"

namespace twinvm::process {

/// The whole pages that a call names by an address and a length.
Range pages_at(VirtualAddress start, std::uint64_t size, int out_of_range);

/// The same for a call whose first two arguments name pages that must all be mapped.
Range mapped_pages(Call& call);

/// Where mmap would put `size` bytes.
Range place(const Regions& regions, VirtualAddress hint, std::uint64_t size, int flags);

}  // namespace twinvm::process
