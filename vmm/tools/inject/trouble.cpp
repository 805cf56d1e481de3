#include "tools/inject/trouble.h"

#include <fmt/format.h>

#include "engine/replica/virtual_memory.h"

namespace twinvm::inject {

void check_device(const Fault& fault, const Surroundings& surroundings) {
  const std::vector<std::string> devices = surroundings.guest.devices();
  if (devices.empty()) fail("only a booted guest has devices");
  if (fault.trouble == Trouble::dma) {
    if (std::ranges::count(devices, fault.device) != 0) return;
    fail("'{}' is not a device; the guest has {}", fault.device, fmt::join(devices, ", "));
  }
  if (surroundings.disks.find(fault.device) != nullptr) return;
  fail("'{}' is not one of the guest's disks, such as disk0 or, with a mirror, disk0/mirror",
       fault.device);
}

void upset_device(const Fault& fault, std::uint64_t count, const Surroundings& surroundings) {
  if (fault.trouble == Trouble::dma) {
    constexpr std::uint64_t kMostAtOnce = 1 << 20;
    const std::vector<std::string> devices = surroundings.guest.devices();
    const auto place = std::ranges::find(devices, fault.device) - devices.begin();
    return surroundings.host.post(
        {OutsideEvent::Kind::stray_dma,
         static_cast<std::int32_t>(std::min(count, kMostAtOnce) * OutsideEvent::kDevices + place)});
  }
  const ras::DiskFault kind = fault.trouble == Trouble::hang ? ras::DiskFault::hang
                              : fault.trouble == Trouble::io ? ras::DiskFault::io
                                                             : ras::DiskFault::corrupt;
  surroundings.disks.find(fault.device)->inject(kind, count);
}

std::optional<Landing> poison(const Fault& fault, const Victim& victim) {
  constexpr std::array kErrors{MemoryError::corrected, MemoryError::action_optional,
                               MemoryError::action_required, MemoryError::fatal};
  const MemoryError error = kErrors.at(static_cast<std::size_t>(fault.trouble.value()));
  const auto& place = std::get<Memory>(fault.place);
  const auto address = resolve(place, 0, victim);
  if (!address) return std::nullopt;

  const bool machine_check = error == MemoryError::action_required && victim.guest.booted();
  // Action is required of the code that uses the page, and a kernel dies if that is its own.
  cpu::Vcpu& vcpu = victim.replica.hardware().vcpu(victim.cpu);
  if (machine_check && place.symbol.empty() && place.space == Memory::Space::virtual_address &&
      vcpu.special().ss.dpl == 0) {
    const VirtualMemory mapped{victim.replica.memory(), vcpu.special()};
    const auto region = mapped.region_of(VirtualAddress{place.offset});
    if (region && region->user) return std::nullopt;
  }
  // The machine check would displace an interrupt that is on its way in, which then never ends.
  if (machine_check && vcpu.interrupts_enabled() && !vcpu.interruptible()) return std::nullopt;
  if (!victim.replica.memory().poison().note(page_of(*address), error)) return std::nullopt;
  return Landing{VirtualAddress{vcpu.regs().rip}, address};
}

}  // namespace twinvm::inject
