#include "tools/experiment/point.h"

#include <algorithm>
#include <map>

#include "engine/replica/virtual_memory.h"

namespace twinvm::experiment {

using Word = std::uint64_t;

PageChange PageChange::between(const StoredPage& before, const StoredPage& after) {
  PageChange change{after.number, before.sum ^ after.sum};
  const ByteView old_bytes = before.bytes();
  const ByteView new_bytes = after.bytes();
  for (std::size_t at = 0; at < kPageSize; at += sizeof(Word)) {
    const Word word = load<Word>(old_bytes, at) ^ load<Word>(new_bytes, at);
    if (word == 0) continue;
    change.indices.push_back(at / sizeof(Word));
    change.words.push_back(word);
  }
  return change;
}

Cursor::Cursor(const Snapshot& first) {
  for (const StoredPage& page : first.pages) {
    image_.put({page.number, page.sum, pool_.copy(page.bytes())});
  }
}

void Cursor::apply(const Point& point, Changed& changed) {
  for (const PageChange& change : point.changes) {
    StoredPage& page = changed[change.number];
    if (!page.buffer) {
      const StoredPage& old = image_.page(change.number);
      page = {change.number, old.sum, pool_.copy(old.bytes())};
    }
    page.sum ^= change.sums;
    for (std::size_t k = 0; k < change.words.size(); ++k) {
      const std::size_t at = change.indices.at(k) * sizeof(Word);
      store(*page.buffer, at, load<Word>(*page.buffer, at) ^ change.words[k]);
    }
  }
}

void Cursor::commit(Changed& changed, const ReplicaState& state) {
  for (auto& [number, page] : changed) {
    if (page.sum == 0) page.buffer.reset();
    image_.put(std::move(page));
  }
  image_.commit({state}, state.checksum(), 0);
}

void Cursor::move(std::span<const Point> points, std::size_t index) {
  Changed changed;
  apply(std::exchange(detour_, {}), changed);
  for (std::size_t i = std::min(index, index_) + 1; i <= std::max(index, index_); ++i)
    apply(points[i], changed);
  index_ = index;
  commit(changed, points[index].state);
}

void Cursor::detour(Point point) {
  Changed changed;
  apply(detour_ = std::move(point), changed);
  commit(changed, detour_.state);
}

std::vector<PageChange> Cursor::changes_to(const GuestMemory& memory, const PageSums& sums) const {
  std::vector<PageChange> changes;
  for (PageNumber page = 0; page < memory.page_count(); ++page) {
    if (sums.sum(page) == image_.page(page).sum) continue;
    changes.push_back(PageChange::between(
        image_.page(page), {page, sums.sum(page), nullptr, memory.page(page).data()}));
  }
  return changes;
}

std::size_t Point::size() const {
  std::size_t bytes = state.platform.size();
  for (const PageChange& change : changes) bytes += change.size();
  return bytes;
}

void for_each_used_page(Replica& replica, const std::function<Checksum(PageNumber)>& sum_of,
                        const std::function<void(VirtualAddress, PageNumber)>& visit) {
  const cpu::Vcpu& vcpu = replica.hardware().vcpu(replica.turn().value_or(0));
  const PageNumber page_count = replica.memory().page_count();
  VirtualMemory{replica.memory(), vcpu.special()}.for_each_region([&](const auto& region) {
    for (std::uint64_t offset = 0; offset < region.size; offset += kPageSize) {
      const PageNumber page = page_of(region.frame + offset);
      if (page >= page_count) return;
      if (sum_of(page) != 0) visit(region.start + offset, page);
    }
  });
}

std::size_t area_of(std::span<const Area> areas, VirtualAddress address) {
  const auto holds = [&](const Area& area) { return address - area.start < area.size; };
  return std::ranges::find_if(areas, holds) - areas.begin();
}

}  // namespace twinvm::experiment
