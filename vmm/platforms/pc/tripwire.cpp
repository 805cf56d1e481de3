#include "platforms/pc/tripwire.h"

#include <utility>

#include "engine/replica/virtual_memory.h"

namespace twinvm::pc {
namespace {

constexpr std::uint8_t kHaltOpcode = 0xf4;

}  // namespace

void Tripwire::arm(const cpu::Vcpu& vcpu, GuestMemory& memory) {
  if (!address_ || place_) return;
  place_ = VirtualMemory{memory, vcpu.special()}.translate(*address_);
  if (place_) original_ = std::exchange(memory.edit(*place_, 1)[0], kHaltOpcode);
}

bool Tripwire::reset_if_tripped(cpu::Vcpu& vcpu, GuestMemory& memory) {
  if (address_ != VirtualAddress{vcpu.regs().rip - 1}) return false;
  // Another processor may have come first, and the guest may have patched the place itself.
  if (const auto place = std::exchange(place_, std::nullopt);
      place && memory.view(*place, 1)[0] == kHaltOpcode) {
    memory.edit(*place, 1)[0] = original_;
  }
  --vcpu.edit_regs().rip;
  return true;
}

}  // namespace twinvm::pc
