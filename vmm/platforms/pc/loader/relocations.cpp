#include "platforms/pc/loader/relocations.h"

#include "base/error.h"
#include "platforms/pc/loader/landmarks.h"

namespace twinvm::pc {
namespace {

template <class Field>
void add_to_fields(ByteSpan image, const std::vector<std::uint32_t>& places, Field amount) {
  for (const std::uint32_t at : places) store<Field>(image, at, load<Field>(image, at) + amount);
}

}  // namespace

void Relocations::follow(VirtualAddress from, std::size_t size, VirtualAddress to) {
  for (auto* list : {&wide, &inverse, &narrow}) {
    for (std::uint32_t& place : *list) {
      if ((kHigherHalf + place) - from < size) place += to - from;
    }
  }
}

void Relocations::apply(ByteSpan image, std::uint64_t slide) const {
  add_to_fields<std::uint64_t>(image, wide, slide);
  add_to_fields<std::uint32_t>(image, inverse, -slide);
  add_to_fields<std::uint32_t>(image, narrow, slide);
}

/// Each list starts with a zero. Since Linux 6.15 the middle one is left out.
Relocations read_relocations(ByteView table, PhysicalAddress start, PhysicalAddress end) {
  std::vector<std::vector<std::uint32_t>> lists;
  for (const std::uint32_t word : load_all<std::uint32_t>(table)) {
    const std::uint32_t place = word - static_cast<std::uint32_t>(kHigherHalf.value);
    if (word == 0) {
      lists.emplace_back();
    } else if (lists.empty() || place < start.value ||
               !fits(place, sizeof(std::uint64_t), end.value)) {
      fail("the bzImage is damaged: a relocation lies outside the kernel");
    } else {
      lists.back().push_back(place);
    }
  }
  if (lists.size() == 2) return {lists[0], {}, lists[1]};
  return lists.size() == 3 ? Relocations{lists[0], lists[1], lists[2]} : Relocations{};
}

}  // namespace twinvm::pc
