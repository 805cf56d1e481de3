#include "engine/rendezvous/waypoint.h"

#include <algorithm>

#include "engine/replica/virtual_memory.h"

namespace twinvm {

Waypoint::Waypoint(Replica& replica, Site site, Duration time)
    : target_{std::move(site), replica.vcpu().save()}, leader_time_(time) {
  constexpr std::size_t kMostPages = 32, kMostBlocks = 48, kBlock = 256;
  const cpu::CpuState& state = target_.cpu;
  const VirtualMemory memory{replica.memory(), state.special};
  std::vector<std::uint64_t> blocks;
  const auto follow = [&](std::uint64_t pointer) {
    const VirtualAddress page = VirtualAddress{pointer}.page_start();
    if (std::ranges::count(landmarks_, page, &Landmark::address) == 0) {
      const auto region = landmarks_.size() < kMostPages ? memory.region_of(page) : std::nullopt;
      if (!region || !region->writable || region->user != in_user_mode(state.special)) return;
      const auto place = memory.translate(page);
      if (!place) return;
      landmarks_.push_back(
          {page, page_of(*place), copy_of(replica.memory().page(page_of(*place)))});
    }
    const std::uint64_t block = round_down(pointer, kBlock);
    if (blocks.size() < kMostBlocks && std::ranges::count(blocks, block) == 0)
      blocks.push_back(block);
  };
  for (unsigned reg = 0; reg < cpu::kGeneralRegisters; ++reg)
    follow(state.regs.*cpu::kRegisters[reg].field);
  for (std::size_t next = 0; next < blocks.size() && landmarks_.size() < kMostPages; ++next) {
    for (const auto word :
         load_all<std::uint64_t>(memory.read(VirtualAddress{blocks[next]}, kBlock))) {
      if (word >= kPageSize && word % alignof(std::uint64_t) == 0) follow(word);
    }
  }
}

std::vector<WrongPage> Waypoint::wrong_pages(const GuestMemory& memory) const {
  std::vector<WrongPage> pages;
  for (const auto& [address, number, bytes] : landmarks_) {
    if (!same_bytes(memory.page(number), bytes)) pages.push_back({number, bytes, address});
  }
  return pages;
}

}  // namespace twinvm
