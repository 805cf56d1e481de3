#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "process/families.h"
#include "process/process.h"

namespace twinvm::process {
namespace {

constexpr int kAnyAccess = PROT_READ | PROT_WRITE | PROT_EXEC;

/// The whole pages that a call names by an address and a length.
Range pages_at(VirtualAddress start, std::uint64_t size, int out_of_range) {
  if (start.page_offset() != 0) throw Refusal{EINVAL};
  if (!fits(start.value, size, kUserSpace.end.value)) throw Refusal{out_of_range};
  return Range::of(start, round_up(size, kPageSize));
}

/// The same for a call whose first two arguments name pages that must all be mapped.
Range mapped_pages(Call& call) {
  const Range range = pages_at(call.pointer(0), call.arg(1), ENOMEM);
  if (!call.process().memory.regions().is_mapped(range)) throw Refusal{ENOMEM};
  return range;
}

/// Applies RLIMIT_AS and Linux's default policy, which refuses only what could never be backed.
bool may_grow(const Process& process, std::uint64_t size, bool needs_ram) {
  if (needs_ram && size > process.memory.tables().frames().limit()) return false;
  const rlim_t limit = process.facts.limits[RLIMIT_AS].rlim_cur;
  if (limit == RLIM_INFINITY) return true;
  for (const Region& region : process.memory.regions().all()) size += region.range.size();
  return size <= limit;
}

VirtualAddress find_room(const Regions& regions, std::uint64_t size, bool anonymous) {
  const std::uint64_t alignment = anonymous && size >= kChunkSize ? kChunkSize : kPageSize;
  for (const VirtualAddress from : {layout::kMappings, VirtualAddress{4 * kGiB}}) {
    if (const auto start = regions.find_free({from, layout::kMappingsEnd}, size, alignment)) {
      return *start;
    }
  }
  throw Refusal{ENOMEM};
}

Range place(const Regions& regions, VirtualAddress hint, std::uint64_t size, int flags) {
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != 0) {
    const Range range = pages_at(hint, size, ENOMEM);
    if (hint < layout::kLowest) throw Refusal{EPERM};
    if ((flags & MAP_FIXED_NOREPLACE) != 0 && !regions.is_free(range)) throw Refusal{EEXIST};
    return range;
  }
  const Range wish = Range::of(hint.page_start(), size);
  if (wish.start >= layout::kLowest && fits(wish.start.value, size, layout::kMappingsEnd.value) &&
      regions.is_free(wish)) {
    return wish;
  }
  if ((flags & MAP_32BIT) == 0) {
    return Range::of(find_room(regions, size, (flags & MAP_ANONYMOUS) != 0), size);
  }
  const auto start = regions.find_free(Range::of(VirtualAddress{kGiB}, kGiB), size, kPageSize);
  if (!start) throw Refusal{ENOMEM};
  return Range::of(*start, size);
}

bool is_zero_device(World& world, Handle handle) {
  const Reply reply = world.call({.op = Op::stat, .handle = handle});
  return reply.result >= 0 && load<struct stat>(reply.data).st_rdev == makedev(1, 5);
}

void back_with_file(Call& call, Region& region, int fd, std::uint64_t offset) {
  const Files::Mappable file = call.files().mappable(fd);
  region.may_write = !region.shared || file.writable;
  if (!file.readable || (region.allows(PROT_WRITE) && !region.may_write)) throw Refusal{EACCES};
  if (file.type == S_IFCHR && is_zero_device(call.world(), file.handle)) return;
  if (file.type != S_IFREG) throw Refusal{ENODEV};
  if (!fits(offset, region.range.size(), INT64_MAX)) throw Refusal{EOVERFLOW};
  region.file = file.handle;
  region.offset = offset;
}

/// Pages written back through a handle that appends would land at the end of the file.
Handle without_appending(Call& call, int fd, Handle handle) {
  if ((call.files().at(fd).flags & O_APPEND) == 0) return handle;
  const Reply reply = call.world().call({.op = Op::open, .handle = handle, .args = {O_RDWR}});
  if (reply.result < 0) throw Refusal{EACCES};
  return Handle{reply.result};
}

Result sys_mmap(Call& call) {
  AddressSpace& memory = call.process().memory;
  const auto flags = call.arg<int>(3);
  const int type = flags & MAP_TYPE;
  if (call.arg(1) == 0 || call.arg(5) % kPageSize != 0) return -EINVAL;
  if (type != MAP_PRIVATE && type != MAP_SHARED && type != MAP_SHARED_VALIDATE) return -EINVAL;
  if ((flags & MAP_HUGETLB) != 0) return -ENOMEM;
  const std::uint64_t size = pages_at({}, call.arg(1), ENOMEM).size();

  Region region{.range = place(memory.regions(), call.pointer(0), size, flags),
                .protection = call.arg<int>(2) & kAnyAccess,
                .shared = type != MAP_PRIVATE};
  if ((flags & MAP_ANONYMOUS) == 0) back_with_file(call, region, call.arg<int>(4), call.arg(5));
  const bool reserves = region.anonymous() && region.allows(PROT_WRITE) && !(flags & MAP_NORESERVE);
  if (!may_grow(call.process(), size, reserves)) return -ENOMEM;
  if (!region.anonymous() && region.shared && region.may_write) {
    region.file = without_appending(call, call.arg<int>(4), region.file);
  }
  memory.map(region);
  return as_result(region.range.start);
}

Result sys_munmap(Call& call) {
  const Range range = pages_at(call.pointer(0), call.arg(1), EINVAL);
  if (range.empty()) return -EINVAL;
  if (!write_back_some(call, range)) return Yield{};
  call.process().memory.unmap(range);
  return 0;
}

Result sys_mprotect(Call& call) {
  AddressSpace& memory = call.process().memory;
  const auto protection = call.arg<int>(2);
  if ((protection & ~(kAnyAccess | PROT_GROWSDOWN)) != 0) return -EINVAL;
  Range range = mapped_pages(call);
  if ((protection & PROT_GROWSDOWN) != 0 && !range.empty()) {
    range.start = memory.regions().find(range.start)->range.start;
  }
  for (const Region& region : memory.regions().within(range)) {
    if ((protection & PROT_WRITE) != 0 && !region.may_write) return -EACCES;
  }
  memory.protect(range, protection & kAnyAccess);
  return 0;
}

Result sys_brk(Call& call) {
  Process& process = call.process();
  Range& heap = process.image.heap;
  const VirtualAddress wish = call.pointer(0);
  if (wish < heap.start || wish > layout::kMappingsEnd) return as_result(heap.end);
  const Range added{VirtualAddress{round_up(heap.end.value, kPageSize)},
                    VirtualAddress{round_up(wish.value, kPageSize)}};
  if (added.end < added.start) {
    process.memory.unmap({added.end, added.start});
  } else if (!added.empty()) {
    if (!process.memory.regions().is_free(added) || !may_grow(process, added.size(), true)) {
      return as_result(heap.end);
    }
    process.memory.map({.range = added, .protection = PROT_READ | PROT_WRITE});
  }
  heap.end = wish;
  return as_result(wish);
}

/// Moving means copying, so a large block goes where it can keep growing in place.
VirtualAddress room_to_grow(const Regions& regions, std::uint64_t size) {
  constexpr std::uint64_t kLarge = 1 * kMiB;
  constexpr std::uint64_t kRoom = 16 * kGiB;
  if (size >= kLarge) {
    const std::uint64_t room = round_up(size, kRoom);
    const Range area{layout::kGrowingBlocks, layout::kMappings};
    if (const auto start = regions.find_free(area, room, kRoom)) return *start;
  }
  return find_room(regions, size, true);
}

Result sys_mremap(Call& call) {
  AddressSpace& memory = call.process().memory;
  const Range old = pages_at(call.pointer(0), call.arg(1), EINVAL);
  const std::uint64_t size = pages_at({}, call.arg(2), EINVAL).size();
  const auto flags = call.arg<int>(3);
  const bool fixed = (flags & MREMAP_FIXED) != 0;
  const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
  if ((flags & ~(MREMAP_FIXED | MREMAP_MAYMOVE)) != 0 || (fixed && !may_move)) return -EINVAL;
  if (size == 0 || old.empty()) return -EINVAL;
  const Region* source = memory.regions().find(old.start);
  if (source == nullptr || source->window) return -EFAULT;

  if (!fixed && size <= old.size()) {
    if (size < old.size()) memory.unmap({old.start + size, old.end});
    return as_result(old.start);
  }
  if (source->range.end < old.end) return -EFAULT;
  Region region = source->part(old);
  if (size > old.size() && !may_grow(call.process(), size - old.size(), region.anonymous())) {
    return -ENOMEM;
  }
  region.range = Range::of(old.start, size);
  const Range added{old.end, region.range.end};
  if (!fixed && added.end <= kUserSpace.end && memory.regions().is_free(added)) {
    memory.map(region.part(added));
    return as_result(old.start);
  }
  if (!may_move) return -ENOMEM;

  region.range = fixed ? place(memory.regions(), call.pointer(4), size, MAP_FIXED)
                       : Range::of(room_to_grow(memory.regions(), size), size);
  if (!(region.range & old).empty()) return -EINVAL;
  memory.map(region);
  memory.copy_pages(Range::of(old.start, std::min(size, old.size())), region.range.start);
  memory.unmap(old);
  return as_result(region.range.start);
}

Result sys_madvise(Call& call) {
  const auto advice = call.arg<int>(2);
  // Programs ask for these to learn whether they work, so they must not seem to.
  if (advice < 0 || advice > MADV_POPULATE_WRITE || advice == MADV_REMOVE) return -EINVAL;
  const Range range = mapped_pages(call);
  if (advice == MADV_DONTNEED || advice == MADV_FREE) call.process().memory.reset(range);
  return 0;
}

Result sys_msync(Call& call) {
  AddressSpace& memory = call.process().memory;
  const auto flags = call.arg<int>(2);
  if ((flags & ~(MS_ASYNC | MS_SYNC | MS_INVALIDATE)) != 0) return -EINVAL;
  const Range range = mapped_pages(call);
  if (!write_back_some(call, range)) return Yield{};
  if (!memory.loss().empty()) return -EIO;
  for (const Region& region : memory.regions().within(range)) {
    if ((flags & MS_SYNC) == 0 || !region.shared || !region.was_writable) continue;
    const Reply reply = call.world().call({.op = Op::sync, .handle = region.file, .args = {1}});
    if (reply.result < 0) return reply.result;
  }
  return 0;
}

Result sys_mincore(Call& call) {
  const std::size_t pages = mapped_pages(call).size() / kPageSize;
  if (call.writable(call.pointer(2), pages) < pages) return -EFAULT;
  call.write(call.pointer(2), Bytes(pages, 1));
  return 0;
}

constexpr auto kMemoryCalls = std::to_array<SystemCall>({
    {SYS_mmap, sys_mmap},
    {SYS_munmap, sys_munmap},
    {SYS_mprotect, sys_mprotect},
    {SYS_brk, sys_brk},
    {SYS_mremap, sys_mremap},
    {SYS_madvise, sys_madvise},
    {SYS_msync, sys_msync},
    {SYS_mincore, sys_mincore},
    // A guest has no swap of its own.
    {SYS_mlock, always<0>},
    {SYS_mlock2, always<0>},
    {SYS_munlock, always<0>},
    {SYS_mlockall, always<0>},
    {SYS_munlockall, always<0>},
});

}  // namespace

bool write_back_some(Call& call, Range range) {
  std::uint64_t& done = call.progress().done;
  const VirtualAddress reached =
      call.process().memory.write_back({range.start + done, range.end}, kTransferPerAttempt);
  done = reached == range.end ? 0 : reached - range.start;
  return reached == range.end;
}

SystemCalls memory_calls() { return kMemoryCalls; }

}  // namespace twinvm::process
