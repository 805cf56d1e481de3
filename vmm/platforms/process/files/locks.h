#pragma once

#include <map>

#include "platforms/process/call.h"
#include "platforms/process/memory/file_id.h"
#include "world/overlay/locks.h"

namespace twinvm::process {

/// The record locks of the guest's processes. To the host they are all TwinVM's, which holds
/// whatever any of them does. So conflicts among them are found here.
class RecordLocks {
 public:
  /// Serves F_GETLK, F_SETLK or F_SETLKW.
  Result serve(Call& call, Handle handle, int command);
  /// The process closes a descriptor of this file. Returns whether the host may drop all of
  /// TwinVM's locks on it.
  bool leave(Process& process, Handle handle);

  void serialize(auto& archive) { archive(files_, waiting_for_, released_); }

 private:
  using Lock = world::Locks::Lock;

  Result await(Call& call, const Lock& obstacle);
  std::int64_t unlock(ProcessTree& tree, Handle handle, FileId file, const Lock& range);

  std::map<FileId, world::Locks> files_;
  std::map<int, int> waiting_for_;  ///< Which process each thread last found in its way.
  ObjectId released_ = 0;
};

/// Asks the World about the lock in the third argument, as it is.
Reply lock_on_host(Call& call, Handle handle, int command);

}  // namespace twinvm::process
