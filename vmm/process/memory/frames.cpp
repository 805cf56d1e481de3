#include "process/memory/frames.h"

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

bool Frames::holds_table(PageNumber page) const {
  return table_frames_.contains(PhysicalAddress{round_down(address_of(page).value, kChunkSize)});
}

void Frames::add_banks() {
  for (std::uint64_t start = 0; start < used_;) {
    const std::uint64_t size =
        std::min(std::clamp(start, kSmallestBank, kLargestBank), limit_ - start);
    ram_.add({PhysicalAddress{start}, size});
    start += size;
  }
}

}  // namespace twinvm::process
