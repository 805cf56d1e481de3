#include "tools/images/search.h"

#include <fmt/format.h>
#include "base/error.h"
#include "tools/images/entry.h"

namespace twinvm::images {
namespace {

struct Configuration {
  Place place;
  Entry (*default_of)(Volumes&, const Place&);
};

/// Where /boot may be on a volume. On btrfs, the root may be in any subvolume.
std::vector<std::string> boot_folders(Volumes& volumes, const Volume& volume) {
  constexpr std::size_t kMostSubvolumes = 32;
  std::vector<std::string> folders{"/", "/boot/"};
  if (volume.type != "btrfs") return folders;
  for (const std::string& name : volumes.list(volume, "/")) {
    if (!name.ends_with('/') || folders.size() >= 2 * kMostSubvolumes) continue;
    folders.insert(folders.end(), {'/' + name, '/' + name + "boot/"});
  }
  return folders;
}

std::optional<Configuration> find_configuration(Volumes& volumes) {
  struct Kind {
    std::string_view file;
    decltype(Configuration::default_of) default_of;
  };
  constexpr std::array<Kind, 6> kKinds{{{"grub/grub.cfg", default_of_grub},
                                        {"grub2/grub.cfg", default_of_grub},
                                        {"extlinux.conf", default_of_extlinux},
                                        {"extlinux/extlinux.conf", default_of_extlinux},
                                        {"syslinux/syslinux.cfg", default_of_extlinux},
                                        {"loader/entries/", default_of_loader_entries}}};
  for (const Volume& volume : volumes.all()) {
    for (const std::string& folder : boot_folders(volumes, volume)) {
      for (const auto& [file, default_of] : kKinds) {
        const std::string path = folder + std::string{file};
        if (volumes.has(volume, path))
          return Configuration{{&volume, file.ends_with('/') ? folder : path}, default_of};
      }
    }
  }
  return std::nullopt;
}

[[noreturn]] void fail_without_configuration(const Volumes& volumes) {
  std::vector<std::string> found;
  for (const Volume& volume : volumes.all()) {
    const bool is_divided = std::ranges::any_of(volumes.all(), [&](const Volume& other) {
      return other.name.starts_with(volume.name + ',');
    });
    if (!is_divided)
      found.push_back(volume.describe() +
                      (volume.type.empty() ? " with no file system that can be read" : ""));
  }
  fail(
      "found {}, and on none of that a grub.cfg, extlinux.conf or loader/entries. Give --kernel to "
      "boot another kernel",
      fmt::join(found, ", "));
}

BootFiles read_files(Volumes& volumes, const Entry& entry) {
  constexpr std::size_t kMostInitrds = 16;
  const auto read = [&](const Place& place) {
    std::optional<Bytes> bytes = volumes.read(*place.volume, place.path);
    if (!bytes)
      fail("its entry {} needs {}, which is not on {}", cited(entry.title), cited(place.path),
           place.volume->describe());
    return std::move(*bytes);
  };
  if (entry.kernel.path.empty()) {
    fail("{}", entry.title.empty()
                   ? "it has no entry"
                   : fmt::format("its default entry {} loads no Linux", cited(entry.title)));
  }
  if (entry.initrds.size() > kMostInitrds) fail("its entry has more than {} initrds", kMostInitrds);
  BootFiles files{cited(entry.kernel.path), read(entry.kernel), {}, entry.arguments};
  for (const Place& place : entry.initrds) {
    const Bytes part = read(place);
    files.initrd.resize(round_up(files.initrd.size(), sizeof(std::uint32_t)));
    files.initrd.insert(files.initrd.end(), part.begin(), part.end());
    if (files.initrd.size() > 2 * kGiB) fail("its initrds are larger than 2 GiB");
  }
  files.has_openrc = std::ranges::any_of(volumes.all(), [&](const Volume& volume) {
    return volumes.has(volume, "/sbin/openrc") || volumes.has(volume, "/usr/sbin/openrc");
  });
  return files;
}

}  // namespace

Checksum BootFiles::checksum() const {
  return twinvm::checksum(kernel,
                          twinvm::checksum(initrd, twinvm::checksum(bytes_of_text(arguments))));
}

BootFiles find_boot_files(const std::vector<DiskView>& disks, Duration patience) {
  Volumes volumes{disks, patience};
  const std::optional<Configuration> configuration = find_configuration(volumes);
  if (!configuration) fail_without_configuration(volumes);
  const Place& place = configuration->place;
  try {
    return read_files(volumes, configuration->default_of(volumes, place));
  } catch (const Error& error) {
    fail("found {} on {}, but {}",
         cited(place.path.ends_with('/') ? place.path + "loader/entries" : place.path),
         place.volume->describe(), error.what());
  }
}

pc::Kernel prepare_kernel(const BootFiles& files, const std::filesystem::path& cache) {
  pc::Kernel kernel = pc::prepare_kernel(files.kernel, "the disk's " + files.name, cache);
  if (kernel.protocol != pc::Protocol::linux64) fail("the disk's {} is not a Linux", files.name);
  return kernel;
}

}  // namespace twinvm::images
