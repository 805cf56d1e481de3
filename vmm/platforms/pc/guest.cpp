#include "platforms/pc/guest.h"

#include <algorithm>
#include <fstream>

#include "platforms/pc/memory_map.h"
#include "platforms/pc/platform.h"

namespace twinvm::pc {

Shape PcGuest::shape() const {
  // The probe's pages lie at the limit, and must stay clear of the devices and of a kernel that
  // looks for the end of RAM by trying.
  const GuestMemory::Bank last = banks_for(configuration_.memory).back();
  const std::uint64_t end = last.start.value + last.size;
  return {configuration_.cpus, round_up(end, kHugePageSize) + kHugePageSize};
}

std::vector<std::string> PcGuest::devices() const {
  std::vector<std::string> names;
  while (names.size() < configuration_.disks.size()) {
    names.push_back("disk" + std::to_string(names.size()));
  }
  if (configuration_.network != Handle::none) names.emplace_back("net");
  names.emplace_back("rng");
  for (std::size_t i = 0; i < configuration_.shares.size(); ++i)
    names.push_back("share" + std::to_string(i));
  return names;
}

std::unique_ptr<Platform> PcGuest::make_platform(Hardware& hardware, World& world) {
  return std::make_unique<PcPlatform>(configuration_, hardware, world);
}

std::optional<VirtualAddress> PcGuest::locate(const Platform& platform, unsigned /*cpu*/,
                                              std::string_view symbol) {
  const Installed& kernel = dynamic_cast<const PcPlatform&>(platform).kernel();
  const auto linked = kernel.is_first ? symbols_.find(symbol) : std::nullopt;
  return linked ? std::optional{kernel.landmarks.slide(*linked)} : std::nullopt;
}

std::vector<Area> PcGuest::areas(const Platform& platform, unsigned /*cpu*/) const {
  const Slide& slide = dynamic_cast<const PcPlatform&>(platform).kernel().landmarks.slide;
  std::vector<Area> areas;
  for (const Segment& segment : configuration_.plan.segments) {
    areas.push_back({slide(segment.linked), segment.size, "[kernel]"});
  }
  return areas;
}

bool host_may_shadow_page_tables() {
  const auto is_on = [](const char* parameter) {
    const int value = std::ifstream{parameter}.get();
    return value == 'Y' || value == '1';
  };
  return !is_on("/sys/module/kvm_intel/parameters/ept") &&
         !is_on("/sys/module/kvm_amd/parameters/npt");
}

}  // namespace twinvm::pc
