#include "tools/experiment/traced/live_memory.h"

#include <algorithm>
#include <climits>

namespace twinvm::experiment {

void LiveMemory::see(const Sight& sight) {
  const trace::Passage& passage = sight.passage;
  const trace::Block& block = passage.block;
  if (block.id >= memos_.size()) memos_.resize(block.id + 1);
  std::vector<Memo>& memos = memos_[block.id];
  if (memos.empty()) memos.resize(block.steps.size());
  passage.each_access(0, passage.steps, [&](unsigned step, const trace::Access& access) {
    tick_ = passage.start + step;
    instruction_ = block.steps[step].address;
    use(access, *sight.strand.resident, sight.clock + sight.admitted_before(step + 1), memos[step]);
  });
}

void LiveMemory::served(const trace::Access& access, Resident* owner) {
  if (tracker_.strand() == nullptr) return;
  const PageNumber number = page_of(access.place);
  trace::Access named = access;
  if (owner == nullptr && number < pages_.size() && pages_[number]) {
    owner = tracker_.resident_of(pages_[number]->space);
    named.address = pages_[number]->address + access.place.page_offset();
  }
  // A child may get its copy of a page before the tracker knows of the child. Only the time
  // matters.
  if (owner == nullptr && !access.reads) owner = tracker_.strand()->resident.get();
  if (owner == nullptr || owner->layout == nullptr) return;
  tick_ = tracker_.strand()->tick;
  instruction_ = tracker_.strand()->instruction;
  Memo memo;
  use(named, *owner, tracker_.clock(), memo);
}

void LiveMemory::discarded(PhysicalAddress start, std::uint64_t size) {
  for (PageNumber number = page_of(start); number < std::min(page_of(start + size), pages_.size());
       ++number)
    pages_[number].reset();
}

void LiveMemory::use(const trace::Access& access, const Resident& resident, Tick clock,
                     Memo& memo) {
  const PageNumber number = page_of(access.place);
  if (number >= pages_.size()) pages_.resize(number + 1);
  if (!pages_[number]) pages_[number] = std::make_unique<Page>();
  Page& page = *pages_[number];
  page.space = resident.space;
  page.address = access.address.page_start();

  const std::size_t offset = access.place.page_offset();
  if (const unsigned shift = std::countr_zero(offset | access.size | kPageSize);
      shift < page.shift) {
    std::vector<Tick> finer(kPageSize >> shift);
    for (std::size_t i = 0; i < finer.size(); ++i)
      finer[i] = page.stamps[i >> (page.shift - shift)];
    page.stamps = std::move(finer);
    page.shift = shift;
  }
  const std::size_t end = (offset + access.size) >> page.shift;
  for (std::size_t first = offset >> page.shift, next = first; first < end; first = next) {
    const Tick stamp = page.stamps[first];
    for (; next < end && page.stamps[next] == stamp; ++next) page.stamps[next] = clock;
    if (!access.reads || stamp == clock) continue;
    read(resident, {page.address + (first << page.shift), page.address + (next << page.shift)},
         access.place.page_start() + (first << page.shift), stamp, clock, memo);
  }
}

void LiveMemory::read(const Resident& resident, Range range, PhysicalAddress place, Tick stamp,
                      Tick clock, Memo& memo) {
  for (VirtualAddress at = range.start; at < range.end; at = memo.range.end) {
    if (!recall(memo, at)) look_up(memo, resident, at);
    const Tick since = std::max(stamp, memo.holder.born);
    if (!memo.wanted || since >= clock) continue;
    take({resident, memo.holder, at, place + (at - range.start),
          std::min(range.end, memo.range.end) - at, clock - since});
  }
}

bool LiveMemory::recall(Memo& memo, VirtualAddress address) const {
  if (memo.version != tracker_.version()) return false;
  if (memo.depth == 0) return memo.range.contains(address);
  const std::vector<Frame>& frames = tracker_.strand()->frames;
  if (memo.call) {
    return memo.depth < frames.size() && frames[memo.depth].call == *memo.call &&
           frames[memo.depth - 1].top == memo.top && memo.range.contains(address);
  }
  // An instruction's own frame is laid out alike, wherever it is.
  const std::uint64_t moved =
      frames.empty() ? 0 : frames.back().top - std::exchange(memo.top, frames.back().top);
  for (Range* range : {&memo.range, &memo.holder.range})
    *range = {range->start + moved, range->end + moved};
  return memo.range.contains(address);
}

void LiveMemory::look_up(Memo& memo, const Resident& resident, VirtualAddress address) const {
  memo = {.holder = tracker_.holder_of(resident, address, instruction_),
          .version = tracker_.version()};
  for (const VirtualAddress start : {memo.holder.range.start, address}) {
    memo.range = {start, memo.holder.range.end};
    memo.wanted = false;
    for (std::size_t i = 0; i < strata_.size(); ++i) {
      if (!strata_[i].is_memory()) continue;
      const auto [part, within] = resident.first_part(resident.grounds[i], memo.range);
      memo.range = part;
      memo.wanted = memo.wanted || within;
    }
    if (memo.range.contains(address)) break;
  }

  const Strand& strand = *tracker_.strand();
  if (!strand.stack.contains(address)) return;
  const auto callee = std::ranges::partition_point(
      strand.frames, [&](const Frame& frame) { return frame.top > address; });
  memo.depth = callee - strand.frames.begin();
  if (memo.depth != 0) memo.top = std::prev(callee)->top;
  if (callee != strand.frames.end()) memo.call = callee->call;
}

LiveBit LiveMemory::live_bit(const Interval& interval, std::uint64_t bit) const {
  return {tracker_.moment(*tracker_.strand(), tick_, instruction_),
          interval.address + bit / CHAR_BIT,
          interval.place + bit / CHAR_BIT,
          static_cast<unsigned>(bit % CHAR_BIT),
          interval.holder,
          interval.resident.layout};
}

}  // namespace twinvm::experiment
