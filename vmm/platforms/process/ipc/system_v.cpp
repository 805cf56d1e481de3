#include "platforms/process/ipc/system_v.h"

#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {

std::int64_t seconds_now(Call& call) { return read_clock(call.world(), CLOCK_REALTIME) / 1s; }

IpcObject make_ipc_object(Call& call, key_t key, int flags) {
  const ProcessFacts& facts = call.process().facts;
  return {{.__key = key,
           .uid = facts.effective_user,
           .gid = facts.effective_group,
           .cuid = facts.effective_user,
           .cgid = facts.effective_group,
           .mode = static_cast<mode_t>(flags & ACCESSPERMS)},
          seconds_now(call)};
}

void change_access(Call& call, IpcObject& object, const ipc_perm& wish) {
  object.access.uid = wish.uid;
  object.access.gid = wish.gid;
  object.access.mode = wish.mode & ACCESSPERMS;
  object.changed = seconds_now(call);
}

}  // namespace twinvm::process
