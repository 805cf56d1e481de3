#include "backends/direct/mappings.h"

#include <sys/mman.h>
#include <sys/syscall.h>

namespace twinvm::direct {
namespace {

using namespace x86::paging;

/// The call that takes one page from `have` to `want`.
HostCall call_for(VirtualAddress address, Entry have, Entry want) {
  const std::uint64_t protection = want % kPageSize;
  if (want == 0) return {SYS_munmap, {address.value, kPageSize}};
  if (have != 0 && frame_of(have) == frame_of(want)) {
    return {SYS_mprotect, {address.value, kPageSize, protection}};
  }
  return {SYS_mmap,
          {address.value, kPageSize, protection, MAP_SHARED | MAP_FIXED, STUB_RAM_FD,
           frame_of(want).value}};
}

/// Makes `call` do the work of `next` too, if it can.
bool extend(HostCall& call, const HostCall& next) {
  enum Argument { kStart, kSize, kProtection, kOffset = 5 };
  auto& mine = call.arguments;
  const auto& its = next.arguments;
  const bool follows = call.number == next.number && mine[kStart] + mine[kSize] == its[kStart] &&
                       mine[kProtection] == its[kProtection] &&
                       (call.number != SYS_mmap || mine[kOffset] + mine[kSize] == its[kOffset]);
  if (follows) mine[kSize] += its[kSize];
  return follows;
}

}  // namespace

bool Mappings::can_map(VirtualAddress address) {
  return address >= cpu::Vm::kLowestAddress && address < kStub;
}

void Mappings::set_root(std::uint64_t cr3) {
  if (std::exchange(root_, cr3) != cr3) drop_all();
}

void Mappings::refresh(VirtualAddress address) {
  stale_.emplace(round_down(address.value, kHugePageSize));
}

void Mappings::refresh(cpu::Pages pages) {
  for (auto user = users_.lower_bound({round_down(pages.first, WriteLog::kFrame), {}});
       user != users_.end() && user->first < pages.end; ++user) {
    stale_.insert(user->second);
  }
}

void Mappings::refresh_all() {
  for (const auto& [start, chunk] : chunks_) stale_.insert(start);
}

void Mappings::drop_all() {
  drop_all_ = drop_all_ || !chunks_.empty();
  chunks_.clear();
  users_.clear();
  stale_.clear();
}

Mappings::Chunk Mappings::wanted(VirtualAddress start) {
  Chunk entries = PageWalk{ram_, root_}.chunk(start);
  std::optional<PageNumber> noted;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry entry = std::exchange(entries[i], 0);
    const PageNumber page = page_of(frame_of(entry));
    if ((entry & kUser) == 0 || !ram_.contains(page) || !can_map(start + i * kPageSize)) continue;
    entries[i] = frame_of(entry).value | PROT_READ |
                 ((entry & kWritable) != 0 && log_.is_open(page) ? PROT_WRITE : 0) |
                 ((entry & kNoExecute) == 0 ? PROT_EXEC : 0);
    const PageNumber frame = round_down(page, WriteLog::kFrame);
    if (std::exchange(noted, frame) != frame) users_.emplace(frame, start);
  }
  return entries;
}

std::vector<HostCall> Mappings::take_calls() {
  std::vector<HostCall> calls;
  if (std::exchange(drop_all_, false)) calls.push_back({SYS_munmap, {0, kStub.value}});
  for (const VirtualAddress start : std::exchange(stale_, {})) {
    const Chunk want = wanted(start);
    Chunk& have = chunks_[start];
    for (std::size_t i = 0; i < want.size(); ++i) {
      if (have[i] == want[i]) continue;
      const HostCall call = call_for(start + i * kPageSize, have[i], want[i]);
      if (calls.empty() || !extend(calls.back(), call)) calls.push_back(call);
    }
    have = want;
  }
  return calls;
}

}  // namespace twinvm::direct
