#pragma once

#include <string>
#include <vector>

#include "base/checksum.h"
#include "base/clock.h"
#include "devices/virtio/net.h"
#include "platforms/pc/loader/boot_plan.h"
#include "world/request.h"

namespace twinvm::pc {

struct AttachedDisk {
  Handle handle = Handle::none;
  std::uint64_t size = 0;
  bool read_only = false;
  std::string serial;  ///< If empty, the disk gets one from its place.

  void serialize(auto& archive) { archive(handle, size, read_only, serial); }
};

/// A locally administered address, the one that guests know from QEMU.
constexpr devices::virtio::MacAddress kDefaultMac{0x52, 0x54, 0x00, 0x12, 0x34, 0x56};

/// What happens when the guest lets its watchdog run out.
enum class WatchdogAction : std::uint8_t { none, report, rollback, reset, dump };

/// How a PC deals with errors.
struct Monitoring {
  /// Machine-check registers and DMA fault reports. A stored guest may have come without them.
  bool present = true;
  WatchdogAction watchdog = WatchdogAction::none;  ///< With none, there is no such device.

  void serialize(auto& archive) { archive(present, watchdog); }
};

/// What is fixed about a PC before it starts. All its replicas read the same one.
struct Configuration {
  std::uint64_t memory = 0;
  unsigned cpus = 1;
  BootPlan plan;
  std::vector<AttachedDisk> disks;
  Handle network = Handle::none;  ///< Carries Ethernet frames.
  devices::virtio::MacAddress mac = kDefaultMac;
  bool reboots = true;  ///< Otherwise a guest that resets itself has ended.
  /// The least time between two runs of the APIC timers while a processor is busy.
  Duration busy_tick{};
  bool count_exits = false;
  /// Whether KVM keeps copies of the guest's page tables, which flushing a TLB does not renew.
  bool shadow_paging = true;
  Monitoring monitoring;
  /// Of the plan's segments, which a reboot installs again in both replicas alike.
  std::optional<Checksum> kernel_sum;

  Checksum sum_of_kernel() const {
    Checksum sum = 0;
    for (const Segment& segment : plan.segments) sum = checksum(segment.bytes, sum);
    return sum;
  }

  /// `shadow_paging` belongs to the host, and `monitoring` is stored apart.
  void serialize(auto& archive) {
    archive(memory, cpus, plan, disks, network, mac, reboots, busy_tick, count_exits);
  }
};

}  // namespace twinvm::pc
