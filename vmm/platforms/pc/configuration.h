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

  /// A small disk that TwinVM has made, and that has no handle. Its checksum is of the contents.
  Bytes contents;
  Checksum sum = 0;

  void serialize(auto& archive) {
    archive(handle, size, read_only, serial);
    since(2, archive, contents, sum);
  }
};

/// A folder of the host's that the guest can mount by its tag.
struct SharedFolder {
  std::string path;
  std::string tag;
  bool read_only = false;

  void serialize(auto& archive) { archive(path, tag, read_only); }
};

/// The kernel came from the disks, and a reboot looks there again.
struct DiskBoot {
  BootSettings settings;
  Checksum found = 0;  ///< Of the first kernel, initrd and arguments.

  void serialize(auto& archive) { archive(settings, found); }
};

/// The run is for one command, whose script is the last disk. See CommandDisk.
enum class CommandMode : std::uint8_t { none, batch, interactive };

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
  /// Of the stored format when the guest was booted. A PC keeps the behaviour that it began with.
  std::uint32_t version = kFormatVersion;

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
  std::vector<SharedFolder> shares;
  std::optional<DiskBoot> disk_boot;
  CommandMode command = CommandMode::none;

  std::optional<Checksum> kernel_sum;  ///< Of the plan.

  /// For how long Linux may go on from one reading of the TSC.
  Duration lease() const { return std::max<Duration>(1ms, busy_tick / 2); }

  /// `shadow_paging` belongs to the host, and `version` and `monitoring` are stored apart.
  void serialize(auto& archive) {
    archive(memory, cpus, plan, disks, network, mac, reboots, busy_tick, count_exits);
    since(2, archive, shares, disk_boot, command);
  }
};

}  // namespace twinvm::pc
