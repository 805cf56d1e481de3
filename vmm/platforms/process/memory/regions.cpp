#include "platforms/process/memory/regions.h"

namespace twinvm::process {
namespace {

std::optional<Region> join(const Region& low, const Region& high) {
  Region joined = low;
  joined.range.end = high.range.end;
  if (low.range.end != high.range.start || joined.part(high.range) != high) return std::nullopt;
  return joined;
}

}  // namespace

Region Region::part(Range limits) const {
  Region result = *this;
  result.range = range & limits;
  if (!anonymous()) result.offset = offset_of(result.range.start);
  return result;
}

const Region* Regions::find(VirtualAddress address) const {
  const auto next = by_end_.upper_bound(address);
  return next != by_end_.end() && next->second.range.contains(address) ? &next->second : nullptr;
}

const Region* Regions::growing_to(VirtualAddress address) const {
  constexpr std::uint64_t kGuardGap = 1 * kMiB;
  const auto above = by_end_.upper_bound(address);
  if (above == by_end_.end() || above->second.range.start <= address ||
      above->first - address.page_start() > above->second.growth) {
    return nullptr;
  }
  if (above == by_end_.begin()) return &above->second;
  const Region& below = std::prev(above)->second;
  const bool guarded = below.growth == 0 && below.allows(PROT_READ);
  return guarded && address.page_start() - below.range.end < kGuardGap ? nullptr : &above->second;
}

std::vector<Region> Regions::within(Range range) const {
  std::vector<Region> parts;
  if (range.empty()) return parts;
  for (auto next = by_end_.upper_bound(range.start);
       next != by_end_.end() && next->second.range.start < range.end; ++next) {
    parts.push_back(next->second.part(range));
  }
  return parts;
}

std::vector<Region> Regions::all() const {
  return within({VirtualAddress{0}, VirtualAddress{UINT64_MAX}});
}

bool Regions::is_free(Range range) const {
  const auto next = by_end_.upper_bound(range.start);
  return next == by_end_.end() || next->second.range.start >= range.end;
}

bool Regions::is_mapped(Range range) const {
  std::uint64_t mapped = 0;
  for (const Region& region : within(range)) mapped += region.window ? 0 : region.range.size();
  return mapped == range.size();
}

std::optional<VirtualAddress> Regions::find_free(Range area, std::uint64_t size,
                                                 std::uint64_t alignment) const {
  Search& last = last_search_;
  const bool same = last.from == area.start && last.size == size && last.alignment == alignment;
  VirtualAddress start = same ? last.found : VirtualAddress{round_up(area.start.value, alignment)};
  for (auto next = by_end_.upper_bound(start); fits(start.value, size, area.end.value); ++next) {
    if (next == by_end_.end() || next->second.range.start >= start + size) {
      last = {area.start, size, alignment, start};
      return start;
    }
    start = VirtualAddress{round_up(next->first.value, alignment)};
  }
  return std::nullopt;
}

void Regions::assign(Region region) {
  const Region* below = find(region.range.start - 1);
  if (below != nullptr) {
    region = join(below->part({below->range.start, region.range.start}), region).value_or(region);
  }
  const Region* above = find(region.range.end);
  if (above != nullptr) {
    region = join(region, above->part({region.range.end, above->range.end})).value_or(region);
  }
  cut_out(region.range);
  by_end_[region.range.end] = region;
}

void Regions::erase(Range range) {
  if (!is_free(range)) last_search_ = {};
  cut_out(range);
}

void Regions::cut_out(Range range) {
  for (const Region& part : within(range)) {
    const Region whole = by_end_.extract(by_end_.upper_bound(part.range.start)).mapped();
    for (const Range rest :
         {Range{whole.range.start, range.start}, Range{range.end, whole.range.end}}) {
      if (!rest.empty()) by_end_[rest.end] = whole.part(rest);
    }
  }
}

}  // namespace twinvm::process
