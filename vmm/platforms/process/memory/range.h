#pragma once

#include <algorithm>

#include "base/address.h"

namespace twinvm::process {

/// The virtual addresses from `start` up to, but without, `end`.
struct Range {
  VirtualAddress start;
  VirtualAddress end;

  static constexpr Range of(VirtualAddress start, std::uint64_t size) {
    return {start, start + size};
  }

  constexpr std::uint64_t size() const { return end - start; }
  constexpr bool empty() const { return start >= end; }
  constexpr bool contains(VirtualAddress address) const {
    return start <= address && address < end;
  }
  constexpr Range operator&(Range other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  constexpr bool operator==(const Range&) const = default;

  void serialize(auto& archive) { archive(start, end); }
};

/// Virtual memory is bound to RAM in chunks of this size: what one page table covers.
constexpr std::uint64_t kChunkSize = kHugePageSize;

constexpr Range chunk_around(VirtualAddress address) {
  return Range::of(VirtualAddress{round_down(address.value, kChunkSize)}, kChunkSize);
}

constexpr Range page_around(VirtualAddress address) {
  return Range::of(address.page_start(), kPageSize);
}

}  // namespace twinvm::process
