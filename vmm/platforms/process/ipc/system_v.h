#pragma once

// System V's shared memory and semaphores. They are the guest's own, and end with the run.

#include <sys/ipc.h>

#include <map>
#include <vector>

#include "base/format/raw.h"
#include "platforms/process/call.h"

namespace twinvm::process {

struct IpcObject {
  ipc_perm access{};
  std::int64_t changed = 0;  ///< In seconds, as is `used`.
  std::int64_t used = 0;

  void serialize(auto& archive) {
    archive(access.__key, access.uid, access.gid, access.cuid, access.cgid, access.mode, changed,
            used);
  }
};

struct SharedSegment {
  IpcObject object;
  Handle handle = Handle::none;
  std::uint64_t size = 0;
  int creator = 0;
  bool removed = false;  ///< It stays for as long as it is attached.

  void serialize(auto& archive) { archive(object, handle, size, creator, removed); }
};

struct SemaphoreSet {
  IpcObject object;
  std::vector<std::uint16_t> values;
  std::vector<int> last_users;
  std::map<std::pair<int, std::size_t>, int> undo;  ///< By process and semaphore.
  ObjectId events = 0;

  void serialize(auto& archive) { archive(object, values, last_users, undo, events); }
};

struct SystemV {
  std::map<int, SharedSegment> segments;
  std::map<int, SemaphoreSet> semaphores;
  int last_id = 0;

  /// Takes back what the process did with SEM_UNDO.
  void undo_for(Process& process);

  void serialize(auto& archive) { archive(segments, semaphores, last_id); }
};

std::int64_t seconds_now(Call& call);
/// With the caller as its owner.
IpcObject make_ipc_object(Call& call, key_t key, int flags);
/// Does what IPC_SET does.
void change_access(Call& call, IpcObject& object, const ipc_perm& wish);

/// The id of the object that shmget or semget is to find, or nothing if it is to make one.
std::optional<int> find_by_key(const auto& objects, key_t key, int flags) {
  if (key == IPC_PRIVATE) return std::nullopt;
  for (const auto& [id, each] : objects) {
    if (each.object.access.__key != key) continue;
    if ((flags & IPC_CREAT) != 0 && (flags & IPC_EXCL) != 0) throw Refusal{EEXIST};
    return id;
  }
  if ((flags & IPC_CREAT) == 0) throw Refusal{ENOENT};
  return std::nullopt;
}

}  // namespace twinvm::process
