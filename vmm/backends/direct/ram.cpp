#include "backends/direct/ram.h"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.h"

namespace twinvm::direct {
namespace {

void touch(volatile std::uint8_t& byte) { __atomic_fetch_or(&byte, 0, __ATOMIC_RELAXED); }

}  // namespace

Fd make_memory_file(const char* name, std::uint64_t size) {
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    fail(
        "the direct back end keeps a guest's RAM in a file in memory, and ulimit -f allows no file "
        "of {} MiB",
        round_up(size, kMiB) / kMiB);
  }
  Fd file{checked(::memfd_create(name, MFD_CLOEXEC), "memfd_create")};
  checked(::ftruncate(file.get(), static_cast<off_t>(size)), "cannot size a file in memory");
  return file;
}

Ram::Ram(std::uint64_t limit)
    : limit_(limit / kPageSize),
      file_(make_memory_file("twinvm-ram", limit + cpu::Vm::kSparePages * kPageSize)),
      mapping_(Mapping::shared_and_aligned(file_.get(), limit + cpu::Vm::kSparePages * kPageSize)) {
  // A core of the monitor would touch every page.
  ::madvise(bytes().data(), bytes().size(), MADV_DONTDUMP);
}

void Ram::discard(cpu::Pages pages) const {
  const ByteSpan range = pages.in(bytes());
  checked(::madvise(range.data(), range.size(), MADV_REMOVE), "madvise");
}

void Ram::wipe(PageNumber number) const {
  std::uint8_t* start = &bytes()[number * kPageSize];
  ::madvise(start, kPageSize, MADV_REMOVE);
  // It has to count as used, or a write that the log has yet to find would be forgotten.
  touch(*start);
}

bool Ram::retire(PageNumber number) {
  if (!retired_) ::fcntl(retired_.emplace().writer.get(), F_SETPIPE_SZ, kMiB);
  const Bytes contents = copy_of(page(number));
  auto offset = static_cast<off64_t>(number * kPageSize);
  if (::splice(file_.get(), &offset, retired_->writer.get(), nullptr, kPageSize,
               SPLICE_F_NONBLOCK) < 0) {
    return false;
  }
  discard({number, number + 1});
  const bool moved = !is_used(number);  // A huge page cannot be split while the pipe has it.
  copy_bytes(contents, page(number));
  return moved;
}

PageNumber Ram::next_used(PageNumber from) const {
  const off_t found = ::lseek(file_.get(), static_cast<off_t>(from * kPageSize), SEEK_DATA);
  return found < 0 && errno == ENXIO ? UINT64_MAX : checked(found, "SEEK_DATA") / kPageSize;
}

/// SEEK_DATA has the last word, as mincore misses what has been swapped out. But SEEK_HOLE cannot
/// be told where to stop, so mincore takes its place.
void Ram::add_used(cpu::Pages pages, PageSet& to) const {
  std::array<std::uint8_t, 512> resident{};
  cpu::Pages known;
  for (PageNumber page = pages.first; page < pages.end && (page = next_used(page)) < pages.end;) {
    if (page >= known.end) {
      known = {page, std::min(page + resident.size(), pages.end)};
      const ByteSpan range = known.in(bytes());
      checked(::mincore(range.data(), range.size(), resident.data()), "mincore");
    }
    do {
      to.insert(page++);
    } while (page < known.end && (resident.at(page - known.first) & 1) != 0);
  }
}

void Ram::prefer_huge_pages(cpu::Pages pages) const {
  // Few hosts give a file in memory huge pages as it is touched, but from Linux 6.1 on all make one
  // of a range that is not empty.
  const ByteSpan range = pages.in(bytes());
  touch(range.front());
  ::madvise(range.data(), range.size(), MADV_COLLAPSE);
}

}  // namespace twinvm::direct
