#include "tools/experiment/traced/resident.h"

#include <algorithm>
#include <bit>

namespace twinvm::experiment {

void Heap::add(const Holder& block) {
  if (block.range.empty()) return;
  remove(block.range.start);
  Bin& bin = bins_.at(std::bit_width(block.range.size()));
  blocks_.emplace(block.range.start, Block{block, bin.ranges.size()});
  bin.ranges.push_back(block.range);
  bin.bytes += block.range.size();
  bytes_ += block.range.size();
}

void Heap::remove(VirtualAddress start) {
  const auto found = blocks_.find(start);
  if (found == blocks_.end()) return;
  const Block& block = found->second;
  Bin& bin = bins_.at(std::bit_width(block.range.size()));
  blocks_.at(bin.ranges.back().start).place_in_bin = block.place_in_bin;
  bin.ranges[block.place_in_bin] = bin.ranges.back();
  bin.ranges.pop_back();
  bin.bytes -= block.range.size();
  bytes_ -= block.range.size();
  blocks_.erase(found);
}

const Holder* Heap::find(VirtualAddress address) const {
  const auto next = blocks_.upper_bound(address);
  return next != blocks_.begin() && std::prev(next)->second.range.contains(address)
             ? &std::prev(next)->second
             : nullptr;
}

VirtualAddress Heap::pick(inject::Random& random) const {
  std::size_t width = 0;
  for (std::uint64_t byte = random() % bytes_; byte >= bins_.at(width).bytes; ++width)
    byte -= bins_[width].bytes;
  const std::vector<Range>& ranges = bins_[width].ranges;
  for (;;) {
    const Range range = ranges[random() % ranges.size()];
    if (const std::uint64_t offset = random() >> (64 - width); offset < range.size())
      return range.start + offset;
  }
}

std::uint64_t Resident::bytes_of(const Ground& ground) const {
  if (!begun || !ground.grows) return begun ? ground.bytes : 0;
  std::uint64_t bytes = ground.bytes + heap.bytes();
  for (const Strand* strand : strands) {
    for (const Range own : strand->own_memory()) bytes += own.size();
  }
  return bytes;
}

VirtualAddress Resident::pick(const Ground& ground, inject::Random& random) const {
  std::uint64_t byte = random() % bytes_of(ground);
  std::vector<Range> ranges = ground.ranges;
  for (const Strand* strand : strands)
    std::ranges::copy(strand->own_memory(), std::back_inserter(ranges));
  for (const Range range : ranges) {
    if (byte < range.size()) return range.start + byte;
    byte -= range.size();
  }
  return heap.pick(random);
}

std::pair<Range, bool> Resident::first_part(const Ground& ground, Range range) const {
  if (!begun) return {range, false};
  const auto next = std::ranges::upper_bound(ground.ranges, range.start, {}, &Range::end);
  if (next != ground.ranges.end() && next->contains(range.start)) return {range & *next, true};
  if (next != ground.ranges.end()) range.end = std::min(range.end, next->start);
  if (!ground.grows) return {range, false};
  for (const Strand* strand : strands) {
    for (const Range own : strand->own_memory()) {
      if (own.contains(range.start)) return {range & own, true};
    }
  }
  if (const Holder* block = heap.find(range.start)) return {range & block->range, true};
  // Blocks and frames are aligned.
  return {range & Range::of(VirtualAddress{round_down(range.start.value, sizeof(std::uint64_t))},
                            sizeof(std::uint64_t)),
          false};
}

}  // namespace twinvm::experiment
