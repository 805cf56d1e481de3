#include "support/disk.h"

#include <fstream>

#include "base/error.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;

/// The way in which mkfs.xfs is told of a folder.
std::string prototype_of(const fs::path& folder) {
  std::string text;
  for (const fs::directory_entry& entry : fs::directory_iterator{folder}) {
    text += entry.path().filename().native();
    text += entry.is_directory() ? " d--755 0 0\n" + prototype_of(entry)
                                 : " ---644 0 0 " + entry.path().native() + '\n';
  }
  return text + "$\n";
}

std::string make_file_system(const Scratch& scratch, const Partition& partition) {
  const std::string tree = scratch / "tree";
  std::string image = scratch.write("part", "");
  fs::remove_all(tree);
  fs::create_directory(tree);
  std::uint64_t size = partition.type == "xfs"     ? 300 * kMiB
                       : partition.type == "btrfs" ? 128 * kMiB
                                                   : 8 * kMiB;
  for (const auto& [path, contents] : partition.files) {
    fs::create_directories((fs::path{tree} / path).parent_path());
    std::ofstream{fs::path{tree} / path} << contents;
    size += round_down(2 * contents.size(), kMiB);
  }
  fs::resize_file(image, size);

  const std::string uuid =
      partition.uuid.empty() ? "99999999-9999-4999-8999-999999999999" : partition.uuid;
  if (partition.type == "ext4")
    must_run({{"/sbin/mke2fs", "-q", "-t", "ext4", "-U", uuid, "-d", tree, image}});
  if (partition.type == "btrfs")
    must_run({{"/sbin/mkfs.btrfs", "-q", "-U", uuid, "--rootdir", tree, image}});
  if (partition.type == "xfs") {
    const std::string prototype =
        scratch.write("prototype", "none\n0 0\nd--755 0 0\n" + prototype_of(tree));
    must_run({{"/sbin/mkfs.xfs", "-q", "-m", "uuid=" + uuid, "-p", prototype, image}});
  }
  if (partition.type == "vfat") {
    must_run({{"/sbin/mkfs.vfat", image}});
    for (const fs::path& top : fs::directory_iterator{tree})
      must_run({{"mcopy", "-s", "-i", image, top, "::"}});
  }
  return image;
}

}  // namespace

std::string must_run(const Command& command) {
  const Outcome outcome = run(command);
  if (outcome.status != 0) fail("{}: {}{}", command.arguments.front(), outcome.out, outcome.err);
  return outcome.out;
}

std::string make_image(const Scratch& scratch, const std::string& name, const std::string& table,
                       const std::vector<Partition>& partitions) {
  constexpr std::size_t kSector = 512;
  std::string image = scratch.write(name, "");
  std::string layout = "label: " + table + '\n';
  std::uint64_t end = table.empty() ? 0 : kMiB;
  for (const Partition& partition : partitions) {
    const std::string part = make_file_system(scratch, partition);
    must_run({{"dd", "if=" + part, "of=" + image, "bs=1M", fmt::format("seek={}", end / kMiB),
               "conv=sparse,notrunc"}});
    layout += fmt::format("start={},size={}\n", end / kSector, fs::file_size(part) / kSector);
    end += fs::file_size(part);
  }
  fs::resize_file(image, end + kMiB);
  if (!table.empty())
    must_run({{"/sbin/sfdisk", "--quiet", "--no-tell-kernel", "--wipe-partitions=never", image},
              layout});
  return image;
}

}  // namespace twinvm::test
