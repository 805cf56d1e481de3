#pragma once

// The seals of files from memfd_create. Only the guest has those files, so it keeps their seals.

#include "platforms/process/call.h"

namespace twinvm::process {

void allow_sealing(Call& call, Handle handle);
/// For a handle that has just been opened, which may be another of such a file.
void heed_seals(Call& call, Handle handle);
/// Serves F_ADD_SEALS and F_GET_SEALS.
Result serve_seals(Call& call, int command);

bool is_sealed_against_writes(Call& call, Handle handle);
/// Throws Refusal{EPERM} if a seal forbids a write, truncate or allocate.
void check_seals(Call& call, const Request& request, bool appends = false);

}  // namespace twinvm::process
