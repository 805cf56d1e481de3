#include "tools/launch/boot.h"

#include <fcntl.h>

#include <filesystem>

#include "backends/kvm/tsc.h"
#include "backends/nested/host.h"
#include "backends/nested/image.h"
#include "base/error.h"
#include "devices/pci_bus.h"
#include "platforms/pc/disk_image.h"
#include "platforms/pc/guest.h"
#include "tools/launch/raw_terminal.h"
#include "world/net/backend.h"
#include "world/net/mac.h"

namespace twinvm::launch {
namespace {

constexpr std::uint64_t kDefaultMemory = 512 * kMiB;
/// The network card and the entropy device take the other slots.
constexpr std::size_t kMostDisks = devices::PciBus::kMostDevices - 2;
/// The name under which the network reaches the nested host.
constexpr const char* kFrames = "frames";
/// A tick costs Linux a dozen exits. In the nested host, 250 ticks a second would leave no time.
constexpr Duration kNestedTick = 40ms;

[[noreturn]] void fail_without_kernel(const BootOptions& options) {
  if (options.disks.empty()) {
    fail("a kernel is missing: twinvm boot --kernel FILE [--initrd FILE]; images/small makes both");
  }
  fail(
      "a disk does not boot by itself, as there is no firmware: give --kernel and --initrd too. "
      "To copy them out, use `debugfs -R 'dump /boot/vmlinuz-VERSION vmlinuz' DISK` for a bare "
      "ext4 image, or `virt-get-kernel -a DISK` for one with partitions");
}

/// A pipe could not be read a second time, in the nested host.
void require_regular_file(std::string_view what, const std::filesystem::path& path) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    fail("the {} {} is not a regular file", what, path.native());
  }
}

Bytes read_initrd(const std::filesystem::path& path, std::uint64_t memory) {
  if (path.empty()) return {};
  if (std::filesystem::is_regular_file(path) && std::filesystem::file_size(path) > memory) {
    fail("the initrd {} does not fit: it is larger than the {} MiB that --memory gives",
         path.native(), memory / kMiB);
  }
  Bytes initrd = read_file(path);
  if (initrd.empty()) fail("the initrd {} is empty", path.native());
  return initrd;
}

/// All that can be found out, opened and refused without KVM.
struct Parts {
  pc::Configuration configuration;
  pc::SymbolTable symbols;
  std::vector<pc::DiskImage> disks;
};

Parts gather_parts(const BootOptions& options) {
  if (options.kernel.empty()) fail_without_kernel(options);
  require_regular_file("kernel", options.kernel);
  require_regular_file("initrd", options.initrd);
  if (options.disks.size() > kMostDisks) fail("there is room for {} disks", kMostDisks);

  const std::uint64_t memory = options.run.memory.value_or(kDefaultMemory);
  const unsigned cpus = options.run.cpus.value_or(1);
  Parts parts{{.memory = memory,
               .cpus = cpus,
               .mac = options.mac.empty() ? pc::kDefaultMac : net::parse_mac(options.mac),
               .reboots = !options.no_reboot,
               .busy_tick = nested::inside() ? kNestedTick : 0s,
               .count_exits = options.count_exits,
               .shadow_paging = pc::host_may_shadow_page_tables(),
               .monitoring = {.watchdog = options.watchdog}}};
  for (const std::string& disk : options.disks) {
    parts.disks.push_back(pc::open_disk(disk, options.run.uses_overlay()));
  }
  pc::Kernel kernel = pc::load_kernel(options.kernel, nested::cache_folder() / "kernels");
  parts.configuration.plan = pc::plan_boot(
      kernel,
      {.memory = memory,
       .cpus = cpus,
       .initrd = read_initrd(options.initrd, memory),
       .append = options.append,
       .has_disk = !options.disks.empty(),
       .has_watchdog = options.watchdog != pc::WatchdogAction::none,
       .linux_tsc_kilohertz = kvm::usable_tsc_kilohertz().value_or(pc::kDefaultTscKilohertz)});
  parts.symbols = std::move(kernel.symbols);
  return parts;
}

std::unique_ptr<Guest> assemble(Parts parts, Fd frames, HostWorld& host) {
  for (pc::DiskImage& disk : parts.disks) {
    parts.configuration.disks.push_back(
        {host.adopt_disk(std::move(disk.file), std::move(disk.mirror)), disk.size, disk.read_only,
         disk.serial});
  }
  if (frames) parts.configuration.network = host.adopt(std::move(frames));
  return std::make_unique<pc::PcGuest>(std::move(parts.configuration), std::move(parts.symbols));
}

}  // namespace

Fd open_network(const RunOptions& options, std::optional<net::Backend>& owner) {
  if (options.network.empty() && options.forwards.empty()) return {};
  if (Fd frames = nested::handed_over(kFrames)) return frames;
  return owner.emplace(options.network.empty() ? "user" : options.network, options.forwards)
      .take_frames();
}

nested::Job job_with_network(Fd frames) {
  nested::Job job;
  if (frames) job.handover.emplace(kFrames, std::move(frames));
  return job;
}

void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "/dev/null");
  }
}

GuestMaker prepare_pc(const BootOptions& options, Fd frames) {
  const auto held =
      std::make_shared<std::pair<Parts, Fd>>(gather_parts(options), std::move(frames));
  return [held](HostWorld& host) {
    return assemble(std::move(held->first), std::move(held->second), host);
  };
}

int boot(BootOptions options) {
  fill_standard_descriptors();
  std::optional<net::Backend> network;
  Parts parts;
  Fd frames;
  try {
    // Also before going to the nested host, which then finds the kernel prepared in the cache.
    parts = gather_parts(options);
    frames = open_network(options.run, network);
  } catch (const std::exception&) {
    // This ends as any other failed run does, with a message and a report.
    return run_guest(options.run, [](HostWorld& /*host*/) -> std::unique_ptr<Guest> { throw; });
  }

  if (options.run.choose_host(true)) {
    parts = {};  // The disks are locked again from inside.
    return run_nested(options.run, job_with_network(std::move(frames)));
  }
  const RawTerminal terminal;
  return run_guest(options.run, [&](HostWorld& host) {
    return assemble(std::move(parts), std::move(frames), host);
  });
}

}  // namespace twinvm::launch
