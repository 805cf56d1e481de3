#include "platforms/process/memory/calls.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "platforms/process/families.h"
#include "platforms/process/files/seals.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kAnyAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr std::uint64_t kRoomToGrow = 16 * kGiB;

/// Applies RLIMIT_AS and Linux's default policy, which refuses only what could never be backed.
bool may_grow(const Process& process, std::uint64_t size, bool needs_ram) {
  if (needs_ram && size > process.tree.memory.frames.limit()) return false;
  const rlim_t limit = process.facts.limits[RLIMIT_AS].rlim_cur;
  if (limit == RLIM_INFINITY) return true;
  for (const Region& region : process.memory().regions().all()) size += region.range.size();
  return size <= limit;
}

/// Applies RLIMIT_DATA to a region that is to be mapped or made writable.
bool may_hold_data(const Process& process, const Region& added) {
  const rlim_t limit = process.facts.limits[RLIMIT_DATA].rlim_cur;
  const auto is_data = [&](const Region& region) {
    return !region.shared && region.allows(PROT_WRITE) && region.growth == 0 &&
           (region.range & process.image.stack).empty();
  };
  // To Linux, zero means the hard limit.
  if (limit == RLIM_INFINITY || limit == 0 || process.version == 1 || !is_data(added)) return true;
  std::uint64_t size = added.range.size();
  for (const Region& region : process.memory().regions().all()) {
    const Range replaced = region.range & added.range;
    if (is_data(region)) size += region.range.size() - (replaced.empty() ? 0 : replaced.size());
  }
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

/// Moving means copying, so a large block goes where it can keep growing in place.
VirtualAddress room_to_grow(const Regions& regions, std::uint64_t size) {
  constexpr std::uint64_t kLarge = 1 * kMiB;
  if (size >= kLarge) {
    const std::uint64_t room = round_up(size, kRoomToGrow);
    const Range area{layout::kGrowingBlocks, layout::kMappings};
    if (const auto start = regions.find_free(area, room, kRoomToGrow)) return *start;
  }
  return find_room(regions, size, true);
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
  if (file.type == S_IFBLK) call.unsupported("a mapping of a block device", ENODEV);
  if (file.type != S_IFREG) throw Refusal{ENODEV};
  if (!fits(offset, region.range.size(), INT64_MAX)) throw Refusal{EOVERFLOW};
  region.file = file.handle;
  region.offset = offset;
  if (region.shared && region.may_write && is_sealed_against_writes(call, file.handle)) {
    if (region.allows(PROT_WRITE)) throw Refusal{EPERM};
    region.may_write = false;
  }
}

void back_with_segment(Spaces& spaces, Region& region) {
  region.file = spaces.make_segment();
  region.cached = true;
  spaces.cache.add_segment(region.file, region.range.size());
}

/// Whether it is part of a program or library that is being loaded. glibc says so with a flag.
bool is_loaded_code(Call& call, const Region& region, int flags) {
  if (region.shared) return false;
  if ((flags & MAP_DENYWRITE) != 0) return true;
  if (!region.allows(PROT_EXEC)) return false;
  const Reply start =
      call.world().call({.op = Op::read_at, .handle = region.file, .args = {SELFMAG}});
  if (start.result < 0) throw Refusal{static_cast<int>(-start.result)};
  return text_of(start.data) == ELFMAG;
}

/// Refuses the flags that Linux refuses for such a mapping.
void check_flags(int flags) {
  constexpr int kOldFlags = MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS | MAP_32BIT | MAP_GROWSDOWN |
                            MAP_DENYWRITE | MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE |
                            MAP_POPULATE | MAP_NONBLOCK | MAP_STACK | MAP_HUGETLB;
  const int type = flags & MAP_TYPE;
  const bool anonymous = (flags & MAP_ANONYMOUS) != 0;
  if (anonymous && type == MAP_SHARED_VALIDATE) throw Refusal{EINVAL};
  if (type == MAP_SHARED_VALIDATE && (flags & ~kOldFlags) != 0) throw Refusal{EOPNOTSUPP};
  // Only persistent memory makes a store durable by itself.
  if (!anonymous && (flags & MAP_SYNC) != 0) throw Refusal{EOPNOTSUPP};
  if ((flags & MAP_GROWSDOWN) != 0 && (!anonymous || type != MAP_PRIVATE)) throw Refusal{EINVAL};
  if ((flags & MAP_HUGETLB) != 0 && !anonymous) throw Refusal{EINVAL};
}

/// A place from which nothing that is mapped later keeps a stack from growing.
VirtualAddress room_for_stack(const Regions& regions, std::uint64_t size) {
  return room_to_grow(regions, kRoomToGrow) + (kRoomToGrow - std::min(size, kRoomToGrow));
}

/// Version 1 wrote pages back with pwrite, which on a handle that appends goes to the end.
Handle without_appending(Call& call, int fd, Handle handle) {
  if ((call.files().at(fd).flags & O_APPEND) == 0) return handle;
  const Reply reply = call.world().call({.op = Op::open, .handle = handle, .args = {O_RDWR}});
  if (reply.result < 0) throw Refusal{EACCES};
  return Handle{reply.result};
}

Result sys_mmap(Call& call) {
  AddressSpace& memory = call.process().memory();
  const auto flags = call.arg<int>(3);
  const int type = flags & MAP_TYPE;
  if (call.arg(1) == 0 || call.arg(5) % kPageSize != 0) return -EINVAL;
  if (type != MAP_PRIVATE && type != MAP_SHARED && type != MAP_SHARED_VALIDATE) return -EINVAL;
  const bool old = call.in_version_1();
  if (!old) check_flags(flags);
  // As on a system that has reserved no huge pages.
  if ((flags & MAP_HUGETLB) != 0) return -ENOMEM;
  const std::uint64_t size = pages_at({}, call.arg(1), ENOMEM).size();

  const bool grows = !old && (flags & MAP_GROWSDOWN) != 0;
  const bool anywhere =
      call.arg(0) == 0 && (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT)) == 0;
  const VirtualAddress hint =
      grows && anywhere ? room_for_stack(memory.regions(), size) : call.pointer(0);
  Region region{.range = place(memory.regions(), hint, size, flags),
                .protection = call.arg<int>(2) & kAnyAccess,
                .shared = type != MAP_PRIVATE,
                .growth = grows ? call.process().facts.limits[RLIMIT_STACK].rlim_cur : 0};
  if ((flags & MAP_ANONYMOUS) == 0) back_with_file(call, region, call.arg<int>(4), call.arg(5));
  const bool reserves = region.anonymous() && region.allows(PROT_WRITE) && !(flags & MAP_NORESERVE);
  if (!may_grow(call.process(), size, reserves) || !may_hold_data(call.process(), region)) {
    return -ENOMEM;
  }
  region.cached = !old && !region.anonymous() && !is_loaded_code(call, region, flags);
  if (!old && region.anonymous() && region.shared) {
    back_with_segment(call.tree().memory, region);
  } else if (!old && !region.anonymous() && !region.cached) {
    region.code = call.tree().memory.open_code(region.file, memory.code_watch().scope());
  }
  if (old && !region.anonymous() && region.shared && region.may_write) {
    region.file = without_appending(call, call.arg<int>(4), region.file);
  }
  memory.map(region);
  return as_result(region.range.start);
}

Result sys_munmap(Call& call) {
  const Range range = pages_at(call.pointer(0), call.arg(1), EINVAL);
  if (range.empty()) return -EINVAL;
  if (!write_back_some(call, range)) return Yield{};
  call.process().memory().unmap(range);
  return 0;
}

Result sys_mprotect(Call& call) {
  AddressSpace& memory = call.process().memory();
  const auto protection = call.arg<int>(2);
  constexpr int kProtSem = 0x8;  // Of no meaning on x86.
  const bool old = call.in_version_1();
  if ((protection & ~(kAnyAccess | PROT_GROWSDOWN | (old ? 0 : kProtSem))) != 0) return -EINVAL;
  Range range = old ? mapped_pages(call) : pages_at(call.pointer(0), call.arg(1), ENOMEM);
  const Region* first = memory.regions().find(range.start);
  if ((protection & PROT_GROWSDOWN) != 0 && !range.empty() && first != nullptr) {
    range.start = first->range.start;
  }
  // What lies before a hole or a refusal is changed all the same.
  Range allowed = Range::of(range.start, 0);
  int error = ENOMEM;
  for (const Region& region : memory.regions().within(range)) {
    if (region.range.start != allowed.end || region.window) break;
    if ((protection & PROT_WRITE) != 0 && !region.may_write) {
      error = EACCES;
      break;
    }
    Region changed = region;
    changed.protection = protection;
    if (!region.allows(PROT_WRITE) && !may_hold_data(call.process(), changed)) break;
    allowed.end = region.range.end;
  }
  if (allowed == range || !old) memory.protect(allowed, protection & kAnyAccess);
  return allowed == range ? 0 : -error;
}

Result sys_brk(Call& call) {
  Process& process = call.process();
  Range& heap = process.image.heap;
  const VirtualAddress wish = call.pointer(0);
  if (wish < heap.start || wish > layout::kMappingsEnd) return as_result(heap.end);
  const Range added{VirtualAddress{round_up(heap.end.value, kPageSize)},
                    VirtualAddress{round_up(wish.value, kPageSize)}};
  if (added.end < added.start) {
    process.memory().unmap({added.end, added.start});
  } else if (!added.empty()) {
    const Region region{.range = added, .protection = PROT_READ | PROT_WRITE};
    if (!process.memory().regions().is_free(added) || !may_grow(process, added.size(), true) ||
        !may_hold_data(process, region)) {
      return as_result(heap.end);
    }
    process.memory().map(region);
  }
  heap.end = wish;
  return as_result(wish);
}

Result sys_mremap(Call& call) {
  AddressSpace& memory = call.process().memory();
  const Range old = pages_at(call.pointer(0), call.arg(1), EINVAL);
  const std::uint64_t size = pages_at({}, call.arg(2), EINVAL).size();
  const auto flags = call.arg<int>(3);
  const bool fixed = (flags & MREMAP_FIXED) != 0;
  const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
  if ((flags & ~(MREMAP_FIXED | MREMAP_MAYMOVE)) != 0 || (fixed && !may_move)) return -EINVAL;
  const Region* source = memory.regions().find(old.start);
  // A size of zero asks for a second view of a shared mapping.
  const bool duplicates = old.empty() && source != nullptr && source->shared && may_move;
  if (size != 0 && duplicates && !source->cached) {
    return call.unsupported("a second view of anonymous shared memory", EINVAL);
  }
  if (size == 0 || (old.empty() && !duplicates)) return -EINVAL;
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
  if (size > old.size() && !may_hold_data(call.process(), region)) return -ENOMEM;
  const Range added{old.end, region.range.end};
  if (!fixed && !duplicates && added.end <= kUserSpace.end && memory.regions().is_free(added)) {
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

constexpr auto kMemoryCalls = std::to_array<SystemCall>({
    {SYS_mmap, sys_mmap},
    {SYS_munmap, sys_munmap},
    {SYS_mprotect, sys_mprotect},
    {SYS_brk, sys_brk},
    {SYS_mremap, sys_mremap},
});

}  // namespace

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

Range pages_at(VirtualAddress start, std::uint64_t size, int out_of_range) {
  if (start.page_offset() != 0) throw Refusal{EINVAL};
  if (!fits(start.value, size, kUserSpace.end.value)) throw Refusal{out_of_range};
  return Range::of(start, round_up(size, kPageSize));
}

Range mapped_pages(Call& call) {
  const Range range = pages_at(call.pointer(0), call.arg(1), ENOMEM);
  if (!call.process().memory().regions().is_mapped(range)) throw Refusal{ENOMEM};
  return range;
}

bool write_back_some(Call& call, Range range) {
  if (!call.in_version_1()) {
    AddressSpace& memory = call.process().memory();
    return memory.cache().backlog() == 0 ||
           std::ranges::none_of(memory.regions().within(range), &Region::shows_stores) ||
           !memory.cache().drain(!call.thread().yielded);
  }
  std::uint64_t& done = call.progress().done;
  const VirtualAddress reached =
      call.process().memory().write_back({range.start + done, range.end}, kTransferPerAttempt);
  done = reached == range.end ? 0 : reached - range.start;
  return reached == range.end;
}

SystemCalls memory_calls() { return kMemoryCalls; }

}  // namespace twinvm::process
