#include "platforms/process/memory/frames.h"

namespace twinvm::process {
namespace {

// KVM's bookkeeping for a bank grows with its size, so small programs get small banks.
constexpr std::uint64_t kSmallestBank = 32 * kMiB;
constexpr std::uint64_t kLargestBank = 16 * kGiB;

PhysicalAddress pop(std::vector<PhysicalAddress>& list) {
  const PhysicalAddress last = list.back();
  list.pop_back();
  return last;
}

PhysicalAddress frame_around(PhysicalAddress address) {
  return PhysicalAddress{round_down(address.value, kChunkSize)};
}

/// Each call to the host costs far more than a block more or less.
void for_each_run(std::vector<PhysicalAddress>& frames, auto&& act) {
  std::ranges::sort(frames);
  for (std::size_t first = 0, next = 1; first < frames.size(); ++next) {
    if (next < frames.size() && frames[next] == frames[next - 1] + Frames::kBlockSize) continue;
    act(frames[first], (next - first) * Frames::kBlockSize);
    first = next;
  }
}

}  // namespace

PhysicalAddress Frames::take_frame() {
  if (!free_frames_.empty()) return pop(free_frames_);
  if (!fits(used_, kChunkSize, limit_)) throw OutOfMemory{};
  const PhysicalAddress frame{used_};
  used_ += kChunkSize;
  add_banks();
  return frame;
}

PhysicalAddress Frames::take_table() {
  if (!free_tables_.empty()) return pop(free_tables_);
  if (next_table_.value % kChunkSize == 0) {
    next_table_ = take_frame();
    table_frames_.insert(next_table_);
  }
  return std::exchange(next_table_, next_table_ + kPageSize);
}

PhysicalAddress Frames::take_block() {
  if (free_blocks_.empty()) {
    const PhysicalAddress frame = take_frame();
    ram_.prefer_huge_pages(frame, kChunkSize);
    for (std::uint64_t at = 0; at < kChunkSize; at += kBlockSize) free_blocks_.insert(frame + at);
  }
  const PhysicalAddress block = free_blocks_.extract(free_blocks_.begin()).value();
  ++blocks_taken_[frame_around(block)];
  return block;
}

void Frames::give_block(PhysicalAddress block) {
  const PhysicalAddress frame = frame_around(block);
  free_blocks_.insert(block);
  if (--blocks_taken_.at(frame) != 0) return;
  blocks_taken_.erase(frame);
  free_blocks_.erase(free_blocks_.find(frame), free_blocks_.lower_bound(frame + kChunkSize));
  give_frame(frame);
}

void Frames::give_blocks(std::vector<PhysicalAddress> blocks) {
  for (const PhysicalAddress block : blocks) give_block(block);
  for_each_run(blocks, std::bind_front(&GuestMemory::discard, &ram_));
}

void Frames::drop_translations(std::vector<PhysicalAddress> blocks) {
  for_each_run(blocks, std::bind_front(&GuestMemory::drop_translations, &ram_));
}

bool Frames::holds_blocks(PhysicalAddress address) const {
  return blocks_taken_.contains(frame_around(address));
}

bool Frames::holds_table(PageNumber page) const {
  return table_frames_.contains(frame_around(address_of(page)));
}

void Frames::add_banks() {
  for (std::uint64_t start = 0; start < used_;) {
    const std::uint64_t size =
        std::min(std::clamp(start, kSmallestBank, kLargestBank), limit_ - start);
    ram_.add({PhysicalAddress{start}, size});
    start += size;
  }
}

std::vector<PhysicalAddress> blocks_between(const BlockMap& blocks, std::uint64_t offset,
                                            std::uint64_t end) {
  std::vector<PhysicalAddress> found;
  for (auto next = blocks.lower_bound(offset / Frames::kBlockSize);
       next != blocks.end() && next->first * Frames::kBlockSize < end; ++next) {
    found.push_back(next->second);
  }
  return found;
}

}  // namespace twinvm::process
