#include <filesystem>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/raw_terminal.h"
#include "cli/run.h"
#include "devices/pci_bus.h"
#include "nested/host.h"
#include "nested/image.h"
#include "pc/disk_image.h"
#include "pc/guest.h"

namespace twinvm::cli {
namespace {

constexpr std::uint64_t kDefaultMemory = 512 * kMiB;
/// The network card and the entropy device take the other slots.
constexpr std::size_t kMostDisks = devices::PciBus::kMostDevices - 2;

struct BootOptions {
  RunOptions run;
  std::string kernel;
  std::string initrd;
  std::string append;
  Arguments disks;
  bool count_exits = false;
};

[[noreturn]] void fail_without_kernel(const BootOptions& options) {
  if (options.disks.empty()) {
    fail("a kernel is missing: twinvm boot --kernel FILE [--initrd FILE]; images/small makes both");
  }
  fail(
      "a disk does not boot by itself, as there is no firmware: give --kernel and --initrd too. "
      "To copy them out, use `debugfs -R 'dump /boot/vmlinuz-VERSION vmlinuz' DISK` for a bare "
      "ext4 image, or `virt-get-kernel -a DISK` for one with partitions");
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

pc::AttachedDisk attach_disk(const pc::DiskSpec& spec, bool overlay, HostWorld& host) {
  pc::DiskImage image = pc::open_disk(spec.path, !spec.read_only);
  // The process outside the nested host holds the locks, where other programs can see them.
  if (!nested::inside()) pc::lock_disk(image.file, spec.path, !spec.read_only && !overlay);
  return {host.adopt(std::move(image.file)), image.size, spec.read_only};
}

std::unique_ptr<Guest> make_pc(const BootOptions& options, HostWorld& host) {
  if (options.kernel.empty()) fail_without_kernel(options);
  if (options.disks.size() > kMostDisks) fail("there is room for {} disks", kMostDisks);

  pc::Configuration configuration{.memory = options.run.memory.value_or(kDefaultMemory),
                                  .cpus = options.run.cpus.value_or(1),
                                  .count_exits = options.count_exits,
                                  .shadow_paging = pc::host_may_shadow_page_tables()};
  for (const std::string& disk : options.disks) {
    configuration.disks.push_back(
        attach_disk(pc::DiskSpec::parse(disk), options.run.uses_overlay(), host));
  }
  pc::Kernel kernel =
      pc::load_kernel(options.kernel, nested::image_folder().parent_path() / "kernels");
  configuration.plan =
      pc::plan_boot(kernel, {.memory = configuration.memory,
                             .cpus = configuration.cpus,
                             .initrd = read_initrd(options.initrd, configuration.memory),
                             .append = options.append,
                             .has_disk = !options.disks.empty()});
  return std::make_unique<pc::PcGuest>(std::move(configuration), std::move(kernel.symbols));
}

int boot(const BootOptions& options) {
  const RawTerminal terminal;
  return run_guest(options.run, [&](HostWorld& host) { return make_pc(options, host); });
}

}  // namespace

void add_boot(Command twinvm) {
  const auto options = std::make_shared<BootOptions>();
  Command command = twinvm.subcommand("boot", "Boot an unmodified Linux or a bare-metal kernel");
  command.option("--kernel", "FILE", "A bzImage, vmlinux, 64-bit ELF or Multiboot image",
                 options->kernel);
  command.option("--initrd", "FILE", "An initial RAM disk, or a Multiboot module", options->initrd);
  command.option("--append", "TEXT", "Arguments for the kernel", options->append);
  command.option("--disk", "FILE[,ro]", "A raw disk image; repeatable", options->disks);
  add_run_options(command, options->run);
  command.flag("--count-exits", "At the end, say how often the guest exited and why",
               options->count_exits);
  command.action([options] { return boot(*options); });
}

}  // namespace twinvm::cli
