#pragma once

#include "storage/durable/chain.h"
#include "storage/durable/journal/change_log.h"
#include "world/host_world.h"

namespace twinvm::durable {

struct RewindOptions {
  std::set<std::string> accepted;  ///< Paths of files that someone else may have changed.
  bool again = false;              ///< Even if the guest has run to its end since.
};

/// The files of mirrored disks that have failed since this World was saved.
std::set<std::string> stale_copies(const world::SavedWorld& saved);

/// Brings the host's files and a new World back to a checkpoint, and says what the user should
/// know. Throws an Error that names whatever stands in the way. If that is the guest's having
/// ended, the Error has its exit status.
void rewind(const Directory& directory, const Chain& chain, ChangeLog& log, HostWorld& host,
            const RewindOptions& options);

}  // namespace twinvm::durable
