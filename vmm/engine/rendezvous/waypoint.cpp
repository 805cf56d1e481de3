#include "engine/rendezvous/waypoint.h"

#include <algorithm>

#include "engine/replica/virtual_memory.h"

namespace twinvm {

Waypoint::Waypoint(Replica& replica, Site site, Duration time)
    : target_{std::move(site), replica.vcpu().save()}, leader_time_(time) {
  const cpu::CpuState& state = target_.cpu;
  const VirtualMemory memory{replica.memory(), state.special};
  for (unsigned reg = 0; reg < cpu::kGeneralRegisters; ++reg) {
    const VirtualAddress address =
        VirtualAddress{state.regs.*cpu::kRegisters[reg].field}.page_start();
    if (std::ranges::count(landmarks_, address, &Landmark::address) != 0) continue;
    const auto region = memory.region_of(address);
    const auto place = memory.translate(address);
    if (!place || !region->writable || region->user != in_user_mode(state.special)) continue;
    landmarks_.push_back(
        {address, page_of(*place), copy_of(replica.memory().page(page_of(*place)))});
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
