#include "base/mapping.h"

#include <sys/mman.h>

#include "base/address.h"
#include "base/error.h"

namespace twinvm {
namespace {

ByteSpan map(std::size_t size, int flags, int fd, void* at = nullptr) {
  void* start = ::mmap(at, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (start == MAP_FAILED) fail_errno(fmt::format("cannot map {} KiB of memory", size / kKiB));
  return {static_cast<std::uint8_t*>(start), size};
}

void unmap(ByteSpan bytes) {
  if (!bytes.empty()) ::munmap(bytes.data(), bytes.size());
}

}  // namespace

Mapping Mapping::anonymous(std::size_t size) {
  size = round_up(size, kPageSize);
  const ByteSpan wide = map(size + kHugePageSize, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  const auto start = reinterpret_cast<std::uintptr_t>(wide.data());
  const std::size_t skip = round_up(start, kHugePageSize) - start;
  unmap(wide.first(skip));
  unmap(wide.subspan(skip + size));
  return Mapping{wide.subspan(skip, size)};
}

Mapping Mapping::shared(int fd, std::size_t size) { return Mapping{map(size, MAP_SHARED, fd)}; }

Mapping Mapping::shared_and_aligned(int fd, std::size_t size) {
  Mapping place = anonymous(size);
  map(size, MAP_SHARED | MAP_FIXED, fd, place.bytes().data());
  return place;
}

std::optional<Mapping> Mapping::take_backing(ByteSpan pages) {
  void* moved = ::mremap(pages.data(), pages.size(), pages.size(),
                         MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr);
  if (moved == MAP_FAILED) return std::nullopt;
  return Mapping{{static_cast<std::uint8_t*>(moved), pages.size()}};
}

Mapping::~Mapping() { unmap(bytes_); }

}  // namespace twinvm
