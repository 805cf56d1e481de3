#include "platforms/pc/exit_counts.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "backends/x86/unstable.h"
#include "backends/x86/xsave.h"
#include "base/overloaded.h"
#include "devices/layout.h"
#include "devices/pic.h"
#include "devices/pit.h"
#include "devices/power.h"

namespace twinvm::pc {
namespace {

using namespace devices;

std::string_view cause_at(std::uint16_t port) {
  if (const auto kind = x86::trap_at_port(port)) return x86::name_of(*kind);
  if (port == x86::kPausePort) return "pause";
  if (port == x86::kXsavePort) return "xsave";
  if (kCom1Ports.contains(port)) return "UART";
  if (Pic::claims(port)) return "PIC";
  if (Pit::claims(port)) return "PIT";
  if (kRtcPorts.contains(port)) return "RTC";
  if (Power::claims(port)) return "power";
  return kPciPorts.contains(port) ? "PCI configuration" : "no device";
}

std::string_view cause_at(PhysicalAddress address) {
  if (kLocalApicRange.contains(address)) return "local APIC";
  if (kIoApicRange.contains(address)) return "I/O APIC";
  return kPciWindow.contains(address) ? "virtio" : "no device";
}

}  // namespace

void ExitCounts::count(const cpu::Exit& exit, bool hooked) {
  using Name = std::string_view;
  const Name cause = std::visit(
      Overloaded{[](const cpu::PortAccess& access) { return cause_at(access.port); },
                 [](const cpu::MemoryAccess& access) { return cause_at(access.address); },
                 [](const cpu::MsrAccess&) { return Name{"MSR"}; },
                 [&](const cpu::Halt&) { return Name{hooked ? "#GP" : "hlt"}; },
                 [](const auto&) { return Name{"crash"}; }},
      exit);
  ++counts_[std::string{cause}];
}

std::string ExitCounts::describe() const {
  std::vector<std::pair<std::uint64_t, std::string>> ranked;
  std::uint64_t total = 0;
  for (const auto& [cause, count] : counts_) {
    ranked.emplace_back(count, cause);
    total += count;
  }
  std::ranges::sort(ranked, std::greater{});
  std::string line = fmt::format("{} exits", total);
  for (const auto& [count, cause] : ranked) line += fmt::format(", {} {}", cause, count);
  return line;
}

}  // namespace twinvm::pc
