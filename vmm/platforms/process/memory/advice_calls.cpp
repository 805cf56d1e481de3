// The memory calls that leave the map as it is.

#include <linux/falloc.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/memory/calls.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

void punch_hole(Call& call, const Region& region) {
  if (!region.shared) throw Refusal{region.anonymous() ? EINVAL : EACCES};
  if (!region.may_write) throw Refusal{EACCES};
  AddressSpace& memory = call.process().memory();
  if (region.anonymous()) {
    memory.unmap(region.range);
    return memory.map(region);
  }
  if (is_segment(region.file)) {
    return memory.cache().wipe_segment(memory.file(region.file).id, region.offset,
                                       region.offset_of(region.range.end));
  }
  const Reply reply = call.world().call({.op = Op::allocate,
                                         .handle = region.file,
                                         .args = {FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                                  static_cast<std::int64_t>(region.offset),
                                                  static_cast<std::int64_t>(region.range.size())}});
  if (reply.result < 0) throw Refusal{static_cast<int>(-reply.result)};
}

/// Programs use it to learn whether an access would raise a signal.
void populate(AddressSpace& memory, const Region& region, bool for_writing) {
  if ((region.protection & (for_writing ? PROT_WRITE : PROT_READ)) == 0) throw Refusal{EINVAL};
  if (!region.cached) return;
  const bool copies = for_writing && !region.shared;
  for (VirtualAddress page = copies ? region.range.start : region.range.end - kPageSize;
       page < region.range.end; page += kPageSize) {
    if (!memory.fetch(page, copies)) throw Refusal{EFAULT};
  }
}

void advise(Call& call, const Region& region, int advice) {
  using enum Region::Inheritance;
  AddressSpace& memory = call.process().memory();
  switch (advice) {
    case MADV_DONTNEED: return memory.reset(region.range);
    case MADV_REMOVE: return punch_hole(call, region);
    case MADV_POPULATE_READ: return populate(memory, region, false);
    case MADV_POPULATE_WRITE: return populate(memory, region, true);
    // Linux too keeps freed pages until it is short of memory.
    case MADV_FREE:
    case MADV_WIPEONFORK:
      if (!region.anonymous() || region.shared) throw Refusal{EINVAL};
      if (advice == MADV_WIPEONFORK) memory.set_inheritance(region.range, zeros);
      return;
    case MADV_DONTFORK: return memory.set_inheritance(region.range, nothing);
    case MADV_DOFORK:
    case MADV_KEEPONFORK:
      if (region.inheritance == (advice == MADV_DOFORK ? nothing : zeros))
        memory.set_inheritance(region.range, all);
      return;
    default: return;  // A hint.
  }
}

Result madvise_of_version_1(Call& call, int advice) {
  if (advice == MADV_REMOVE) return -EINVAL;
  const Range range = mapped_pages(call);
  if (advice == MADV_DONTNEED || advice == MADV_FREE) call.process().memory().reset(range);
  return 0;
}

Result sys_madvise(Call& call) {
  const auto advice = call.arg<int>(2);
  // Programs expect a kernel not to know the later ones.
  if (advice < 0 || advice > MADV_POPULATE_WRITE) return -EINVAL;
  if (call.in_version_1()) return madvise_of_version_1(call, advice);
  if (advice > MADV_DONTNEED && advice < MADV_FREE) return -EINVAL;
  const Regions& regions = call.process().memory().regions();
  const Range range = pages_at(call.pointer(0), call.arg(1), ENOMEM);
  for (const Region& region : regions.within(range)) {
    if (!region.window) advise(call, region, advice);
  }
  return regions.is_mapped(range) ? 0 : -ENOMEM;
}

Result sys_msync(Call& call) {
  AddressSpace& memory = call.process().memory();
  const auto flags = call.arg<int>(2);
  if ((flags & ~(MS_ASYNC | MS_SYNC | MS_INVALIDATE)) != 0) return -EINVAL;
  const bool old = call.in_version_1();
  if (!old && (flags & MS_ASYNC) != 0 && (flags & MS_SYNC) != 0) return -EINVAL;
  const Range range = old ? mapped_pages(call) : pages_at(call.pointer(0), call.arg(1), ENOMEM);
  if (!write_back_some(call, range)) return Yield{};
  if (!memory.loss().empty()) return -EIO;
  memory.cache().write_back();
  memory.cache().want_news();
  for (const Region& region : memory.regions().within(range)) {
    const bool stored =
        old ? region.was_writable : region.cached && region.may_write && !is_segment(region.file);
    if ((flags & MS_SYNC) == 0 || !region.shared || !stored) continue;
    const Reply reply = call.world().call({.op = Op::sync, .handle = region.file, .args = {1}});
    if (reply.result < 0) return reply.result;
  }
  return memory.regions().is_mapped(range) ? 0 : -ENOMEM;
}

Result sys_mincore(Call& call) {
  const std::size_t pages = mapped_pages(call).size() / kPageSize;
  if (call.writable(call.pointer(2), pages) < pages) return -EFAULT;
  call.write(call.pointer(2), Bytes(pages, 1));
  return 0;
}

/// A guest has no swap of its own, so all that is left is to check the range.
Result sys_mlock(Call& call) {
  if (call.in_version_1()) return 0;
  const VirtualAddress start = call.pointer(0);
  if (start.value + call.arg(1) < start.value) return -EINVAL;
  const Range range = pages_at(start.page_start(), start.page_offset() + call.arg(1), ENOMEM);
  return call.process().memory().regions().is_mapped(range) ? 0 : -ENOMEM;
}

constexpr auto kAdviceCalls = std::to_array<SystemCall>({
    {SYS_madvise, sys_madvise},
    {SYS_msync, sys_msync},
    {SYS_mincore, sys_mincore},
    {SYS_mlock, sys_mlock},
    {SYS_mlock2, sys_mlock},
    {SYS_munlock, sys_mlock},
    {SYS_mlockall, always<0>},
    {SYS_munlockall, always<0>},
});

}  // namespace

SystemCalls memory_advice_calls() { return kAdviceCalls; }

}  // namespace twinvm::process
