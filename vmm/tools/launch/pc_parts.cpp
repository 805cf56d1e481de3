#include "tools/launch/pc_parts.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "backends/kvm/tsc.h"
#include "backends/nested/image.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "devices/pci_bus.h"
#include "tools/images/command.h"
#include "tools/images/search.h"
#include "tools/images/seed.h"
#include "world/net/mac.h"

namespace twinvm::launch {
namespace {

constexpr std::uint64_t kDefaultMemory = 512 * kMiB;

/// The network card and the entropy device take the other slots.
constexpr std::size_t kMostDisksAndShares = devices::PciBus::kMostDevices - 2;

/// A tick costs Linux a dozen exits. In the nested host, 250 ticks a second would leave no time.
constexpr Duration kNestedTick = 40ms;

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

/// DIR[,ro][,tag=NAME]
pc::SharedFolder parse_share(std::string spec, std::size_t index) {
  pc::SharedFolder share{.tag = index == 0 ? "share" : fmt::format("share{}", index)};
  std::error_code error;
  for (std::size_t comma = 0;
       !std::filesystem::exists(spec, error) && (comma = spec.rfind(',')) != std::string::npos;
       spec.resize(comma)) {
    const std::string option = lowered(spec.substr(comma + 1));
    if (option.starts_with("tag=")) {
      share.tag = spec.substr(spec.find('=', comma) + 1);
    } else if (option == "ro") {
      share.read_only = true;
    } else if (option != "rw") {
      break;
    }
  }
  share.path = std::filesystem::canonical(spec, error);
  if (error || !std::filesystem::is_directory(share.path)) {
    fail("cannot share {}: {}", spec, error ? error.message() : "it is not a folder");
  }
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (share.tag.empty() || share.tag.starts_with('-') ||
      share.tag.size() > devices::virtio::Fs::kLongestTag ||
      !std::ranges::all_of(share.tag, is_plain)) {
    fail("'{}' is not a tag; a tag has up to {} letters, digits, - and _", share.tag,
         devices::virtio::Fs::kLongestTag);
  }
  return share;
}

/// A guest that could change an image's header or a checkpoint could name any file of the host's
/// there.
void refuse_own_files_in(const pc::SharedFolder& share, const BootOptions& options,
                         const PcParts& parts) {
  if (share.read_only || options.run.uses_overlay()) return;
  std::vector<std::filesystem::path> own;
  for (const pc::DiskImage& disk : parts.disks)
    std::ranges::copy(disk.paths(), std::back_inserter(own));
  if (!options.run.checkpoint_dir.empty())
    own.push_back(weakly_canonical(std::filesystem::absolute(options.run.checkpoint_dir)));
  for (const std::filesystem::path& path : own) {
    if (!world::is_accepted({share.path}, path)) continue;
    fail(
        "{} lies in the shared folder {}, where the guest could tamper with it: share another "
        "folder, or add ,ro",
        path.native(), share.path);
  }
}

void add_shares(const BootOptions& options, PcParts& parts) {
  std::vector<pc::SharedFolder>& shares = parts.configuration.shares;
  for (const std::string& spec : options.shares) {
    const pc::SharedFolder share = parse_share(spec, shares.size());
    if (std::ranges::count(shares, share.tag, &pc::SharedFolder::tag) != 0)
      fail("two shared folders have the tag {}", share.tag);
    refuse_own_files_in(share, options, parts);
    shares.push_back(share);
  }
}

pc::AttachedDisk made_disk(Bytes contents, bool read_only, const char* serial) {
  const Checksum sum = checksum(contents);
  return {Handle::none, contents.size(), read_only, serial, std::move(contents), sum};
}

/// Only a terminal reaches a command. It must never take other input for empty.
images::CommandInput input_for_command() {
  if (::isatty(STDIN_FILENO) != 0) return images::CommandInput::terminal;
  pollfd input{STDIN_FILENO, POLLIN};
  if (::poll(&input, 1, 0) <= 0) return images::CommandInput::unreadable;
  if (int waiting = 0; ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting != 0) {
    fail(
        "a command in an image cannot read a file or a pipe on standard input. Put the data in a "
        "folder and --share that, or add </dev/null");
  }
  return images::CommandInput::empty;
}

/// Returns the arguments that the kernel needs for it.
std::string add_command(const BootOptions& options, pc::Configuration& configuration) {
  const images::CommandInput input = input_for_command();
  const bool interactive = input == images::CommandInput::terminal;
  configuration.command = interactive ? pc::CommandMode::interactive : pc::CommandMode::batch;
  configuration.reboots = false;
  const images::GuestCommand command{options.command, configuration.shares, input,
                                     interactive && ::isatty(STDOUT_FILENO) != 0};
  configuration.disks.push_back(
      made_disk(images::make_command_disk(command), false, "twinvm-command"));
  return images::command_arguments(configuration.disks.size() - 1);
}

images::DiskView view_of(const pc::DiskImage& disk) {
  return {disk.size, [&disk](std::int64_t offset, std::int64_t size) {
            Reply reply = disk.file->perform({.op = Op::read_at, .args = {size, offset}});
            if (reply.result != size)
              fail("{} cannot be read at byte {}", disk.paths().front().native(), offset);
            return std::move(reply.data);
          }};
}

/// Completes `settings` with what goes with the kernel.
pc::Kernel kernel_from_disks(const BootOptions& options, PcParts& parts,
                             pc::BootSettings& settings) {
  if (parts.disks.empty())
    fail("there is nothing to boot: give --disk FILE, or --kernel FILE [--initrd FILE]");
  if (!options.initrd.empty()) fail("--initrd needs the --kernel that it goes with");
  std::vector<images::DiskView> views;
  std::ranges::transform(parts.disks, std::back_inserter(views), view_of);
  try {
    images::BootFiles files = images::find_boot_files(views, search_patience());
    if (files.has_openrc && !options.command.empty())
      fail("a command needs systemd, and it has OpenRC");
    parts.configuration.disk_boot = {settings, files.checksum()};
    settings.initrd = std::move(files.initrd);
    settings.from_disk = files.arguments;
    return images::prepare_kernel(files, kernel_cache());
  } catch (const Error& error) {
    fail("cannot boot {}: {}", parts.disks.front().paths().front().native(), error.what());
  }
}

}  // namespace

std::filesystem::path kernel_cache() { return nested::cache_folder() / "kernels"; }

Duration search_patience() { return 15s * host_patience(); }

PcParts gather_parts(const BootOptions& options) {
  require_regular_file("kernel", options.kernel);
  require_regular_file("initrd", options.initrd);
  const bool seeded = !options.cloud_init.empty() || !options.ssh_keys.empty();
  if (options.disks.size() + options.shares.size() + (seeded ? 1 : 0) +
          (options.command.empty() ? 0 : 1) >
      kMostDisksAndShares) {
    fail("there is room for {} disks and shared folders", kMostDisksAndShares);
  }
  PcParts parts{{.memory = options.run.memory.value_or(kDefaultMemory),
                 .cpus = options.run.cpus.value_or(1),
                 .mac = options.mac.empty() ? pc::kDefaultMac : net::parse_mac(options.mac),
                 .reboots = !options.no_reboot,
                 .busy_tick = nested::inside() ? kNestedTick : 0s,
                 .count_exits = options.count_exits,
                 .shadow_paging = pc::host_may_shadow_page_tables(),
                 .monitoring = {.watchdog = options.watchdog}}};
  pc::Configuration& configuration = parts.configuration;
  for (const std::string& spec : options.disks) {
    const pc::DiskImage& disk =
        parts.disks.emplace_back(pc::open_disk(spec, options.run.uses_overlay()));
    configuration.disks.push_back({Handle::none, disk.size, disk.read_only, disk.serial});
  }
  add_shares(options, parts);
  if (seeded)
    configuration.disks.push_back(
        made_disk(images::make_seed(options.cloud_init, options.ssh_keys), true, "twinvm-seed"));

  pc::BootSettings settings{
      .memory = configuration.memory,
      .cpus = configuration.cpus,
      .append = options.append,
      .has_disk = !options.disks.empty(),
      .has_watchdog = options.watchdog != pc::WatchdogAction::none,
      .linux_tsc_kilohertz = kvm::usable_tsc_kilohertz().value_or(pc::kDefaultTscKilohertz),
      .leases_clock = options.run.machine.speedups.shortcuts,
      .initrd = read_initrd(options.initrd, configuration.memory)};
  if (!options.command.empty())
    settings.append = add_command(options, configuration) + ' ' + options.append;
  pc::Kernel kernel = options.kernel.empty() ? kernel_from_disks(options, parts, settings)
                                             : pc::load_kernel(options.kernel, kernel_cache());
  if (kernel.protocol != pc::Protocol::linux64 && !options.command.empty())
    fail("only a Linux can run a command");
  if (options.at_link_address) kernel.relocations = {};
  configuration.plan = pc::plan_boot(kernel, std::move(settings));
  parts.symbols = std::move(kernel.symbols);
  return parts;
}

std::unique_ptr<Guest> assemble(PcParts parts, Fd frames, HostWorld& host) {
  for (std::size_t index = 0; const pc::DiskImage& disk : parts.disks) {
    parts.configuration.disks[index++].handle = host.adopt_disk(disk.file, disk.mirror);
  }
  if (frames) parts.configuration.network = host.adopt(std::move(frames));
  return std::make_unique<pc::PcGuest>(std::move(parts.configuration), std::move(parts.symbols));
}

}  // namespace twinvm::launch
