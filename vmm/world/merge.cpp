#include "world/merge.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include <algorithm>
#include <atomic>

#include "base/address.h"
#include "base/finally.h"
#include "world/file.h"

namespace twinvm::world {
namespace {

using Word = std::uint64_t;

/// All the bits of each byte that is not zero.
Word whole_bytes(Word bits) {
  constexpr Word kLowBits = 0x7f7f'7f7f'7f7f'7f7f;
  return (((((bits & kLowBits) + kLowBits) | bits) & ~kLowBits) >> 7) * 0xff;
}

Word word_at(ByteView bytes, std::size_t at) {
  Word word = 0;
  copy_bytes(bytes.subspan(at, std::min(sizeof word, bytes.size() - at)), writable_bytes_of(word));
  return word;
}

bool writes_back_whole_pages(int fd) {
  struct statfs system {};
  return ::fstatfs(fd, &system) < 0 || system.f_type == FUSE_SUPER_MAGIC;
}

/// Backwards, because a header or index that announces data usually lies before it.
std::int64_t store_words(const Merge& merge, Word* words) {
  if (merge.conflicts_with({reinterpret_cast<std::uint8_t*>(words), merge.before.size()})) {
    return kMergeConflict;
  }
  for (std::size_t at = round_up(merge.after.size(), sizeof(Word)); at != 0;) {
    at -= sizeof(Word);
    const Word before = word_at(merge.before, at);
    const Word flips = before ^ word_at(merge.after, at);
    if (flips == 0) continue;
    const std::atomic_ref word{words[at / sizeof(Word)]};
    Word present = word.load();
    do {
      if (((present ^ before) & whole_bytes(flips)) != 0) return kMergeConflict;
    } while (!word.compare_exchange_weak(present, present ^ flips));
  }
  return std::ssize(merge.after);
}

}  // namespace

Merge::Merge(const Request& request, std::uint64_t file_size) : offset(request.args[0]) {
  const std::size_t half = request.data.size() / 2;
  const std::size_t size =
      std::min(half, file_size - std::min(file_size, static_cast<std::uint64_t>(offset)));
  before = ByteView{request.data}.first(size);
  after = ByteView{request.data}.subspan(half, size);
}

bool Merge::conflicts_with(ByteView present) const {
  if (same_bytes(present, before)) return false;
  for (std::size_t at = 0; at < std::min(present.size(), before.size()); ++at) {
    if (after[at] != before[at] && present[at] != before[at]) return true;
  }
  return false;
}

std::int64_t Merge::apply(ByteView present,
                          const std::function<std::int64_t(std::int64_t, ByteView)>& write) const {
  if (conflicts_with(present)) return kMergeConflict;
  for (std::size_t end = after.size(); end != 0;) {
    std::size_t start = end;
    while (start != 0 && after[start - 1] != before[start - 1]) --start;
    for (std::size_t at = start; at < end;) {
      const std::int64_t count =
          write(offset + static_cast<std::int64_t>(at), after.subspan(at, end - at));
      if (count <= 0) return count == 0 ? -EIO : count;
      at += count;
    }
    end = start == end ? end - 1 : start;
  }
  return std::ssize(after);
}

std::int64_t Merge::apply(int fd) const {
  const std::size_t size = after.size();
  if (size == 0) return 0;
  void* const pages = writes_back_whole_pages(fd)
                          ? MAP_FAILED
                          : ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  if (pages != MAP_FAILED) {
    const Finally unmap{[&] { ::munmap(pages, size); }};
    // Where this fails, as on a full disk, a store would raise SIGBUS and a write says why.
    if (::madvise(pages, size, MADV_POPULATE_WRITE) == 0) {
      return store_words(*this, static_cast<Word*>(pages));
    }
  }

  ::posix_fadvise(fd, offset, static_cast<off_t>(round_up(size, kPageSize)), POSIX_FADV_DONTNEED);
  const Reply present = fill(size, [&](char* to, auto) { return ::pread(fd, to, size, offset); });
  if (present.result < 0) return present.result;
  const int flags = ::fcntl(fd, F_GETFL);
  ::fcntl(fd, F_SETFL, flags & ~(O_APPEND | O_DIRECT));
  const Finally restore{[&] { ::fcntl(fd, F_SETFL, flags); }};
  return apply(present.data, [&](std::int64_t at, ByteView bytes) {
    return result_of(::pwrite(fd, bytes.data(), bytes.size(), at));
  });
}

}  // namespace twinvm::world
