#include <fmt/format.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/memory/calls.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kMostSegments = 4096;

std::map<int, SharedSegment>& segments_of(Call& call) {
  auto& all = call.tree().system_v.segments;
  std::erase_if(
      all, [&](const auto& entry) { return call.tree().memory.mappers(entry.second.handle) == 0; });
  return all;
}

SharedSegment& segment_named(Call& call) {
  const auto found = segments_of(call).find(call.arg<int>(0));
  if (found == call.tree().system_v.segments.end()) throw Refusal{EINVAL};
  return found->second;
}

Result sys_shmget(Call& call) {
  auto& all = segments_of(call);
  const std::uint64_t size = call.arg(1);
  const int flags = call.arg<int>(2);
  if (const auto id = find_by_key(all, call.arg<key_t>(0), flags))
    return size <= all.at(*id).size ? *id : -EINVAL;
  Spaces& spaces = call.tree().memory;
  if (size == 0) return -EINVAL;
  if (size > spaces.frames.limit() || (flags & SHM_HUGETLB) != 0) return -ENOMEM;
  if (all.size() == kMostSegments) return -ENOSPC;

  const Handle handle = spaces.make_segment();
  spaces.cache.add_segment(handle, round_up(size, kPageSize));
  spaces.hold(handle);
  const int id = ++call.tree().system_v.last_id;
  all[id] = {make_ipc_object(call, call.arg<key_t>(0), flags), handle, size, call.process_id()};
  return id;
}

Result sys_shmat(Call& call) {
  SharedSegment& segment = segment_named(call);
  const int flags = call.arg<int>(2);
  const VirtualAddress wish =
      (flags & SHM_RND) != 0 ? call.pointer(1).page_start() : call.pointer(1);
  AddressSpace& memory = call.process().memory();
  const Range range = place(memory.regions(), wish, round_up(segment.size, kPageSize),
                            wish.value != 0 ? MAP_FIXED : 0);
  if ((flags & SHM_REMAP) == 0 && !memory.regions().is_free(range)) return -EINVAL;
  const bool writes = (flags & SHM_RDONLY) == 0;
  memory.map({.range = range,
              .protection =
                  PROT_READ | (writes ? PROT_WRITE : 0) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0),
              .file = segment.handle,
              .shared = true,
              .may_write = writes,
              .cached = true});
  segment.object.used = seconds_now(call);
  return as_result(range.start);
}

Result sys_shmdt(Call& call) {
  AddressSpace& memory = call.process().memory();
  const VirtualAddress start = call.pointer(0);
  const Region* first = memory.regions().find(start);
  for (const auto& [id, segment] : segments_of(call)) {
    if (first == nullptr || first->file != segment.handle || first->offset_of(start) != 0) continue;
    for (const Region& part :
         memory.regions().within(Range::of(start, round_up(segment.size, kPageSize)))) {
      if (part.file == segment.handle) memory.unmap(part.range);
    }
    return 0;
  }
  return -EINVAL;
}

Result sys_shmctl(Call& call) {
  SharedSegment& segment = segment_named(call);
  Spaces& spaces = call.tree().memory;
  switch (call.arg<int>(1)) {
    case IPC_STAT: {
      shmid_ds status{.shm_perm = segment.object.access,
                      .shm_segsz = segment.size,
                      .shm_atime = segment.object.used,
                      .shm_ctime = segment.object.changed,
                      .shm_cpid = segment.creator,
                      .shm_nattch = spaces.mappers(segment.handle) - (segment.removed ? 0 : 1)};
      if (segment.removed) status.shm_perm.mode |= SHM_DEST;
      call.put(call.pointer(2), status);
      return 0;
    }
    case IPC_SET:
      change_access(call, segment.object, call.get<shmid_ds>(call.pointer(2)).shm_perm);
      return 0;
    case IPC_RMID:
      segment.object.access.__key = IPC_PRIVATE;
      if (!std::exchange(segment.removed, true))
        spaces.release(segment.handle, identify(call.world(), segment.handle).value());
      return 0;
    case SHM_LOCK:
    case SHM_UNLOCK: return 0;
    default: return call.unsupported(fmt::format("shmctl {}", call.arg<int>(1)), EINVAL);
  }
}

constexpr auto kSharedMemoryCalls = std::to_array<SystemCall>({
    {SYS_shmget, since_version_2<sys_shmget>},
    {SYS_shmat, since_version_2<sys_shmat>},
    {SYS_shmdt, since_version_2<sys_shmdt>},
    {SYS_shmctl, since_version_2<sys_shmctl>},
});

}  // namespace

SystemCalls shared_memory_calls() { return kSharedMemoryCalls; }

}  // namespace twinvm::process
