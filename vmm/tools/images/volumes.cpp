#include "tools/images/volumes.h"

#include <nlohmann/json.hpp>

#include <cstring>

#include "base/error.h"
#include "base/units.h"
#include "tools/images/text.h"

namespace twinvm::images {
namespace {

constexpr std::size_t kMostVolumes = 64;
constexpr std::size_t kLargestSettings = 1 * kMiB;
constexpr std::string_view kDiskPrefix = "loop";

/// What follows `start` in a line, up to `end` or the end of the line.
std::string field(std::string_view line, std::string_view start, std::string_view end) {
  const std::size_t at = line.find(start);
  if (at == std::string_view::npos) return {};
  line.remove_prefix(at + start.size());
  return std::string{line.substr(0, line.find(end))};
}

/// GRUB also offers the host's own files as a device, and a label can forge a line of its list.
bool is_guests(std::string_view name) {
  return (name.starts_with(kDiskPrefix) || name.starts_with("lvm/") || name.starts_with("md/")) &&
         name.find_first_of("() ") == std::string_view::npos;
}

void refuse_truncated(const Volume& volume, std::string_view line,
                      const std::vector<DiskView>& disks) {
  const auto kibibytes = [&](std::string_view start) {
    return std::strtod(field(line, start, "KiB").c_str(), nullptr);
  };
  if (!volume.name.starts_with(kDiskPrefix)) return;
  const std::size_t disk = std::strtoul(volume.name.c_str() + kDiskPrefix.size(), nullptr, 10);
  const double end = kibibytes("Partition start at ") + kibibytes("Total size ");
  if (disk >= disks.size() || end * kKiB <= static_cast<double>(disks[disk].size)) return;
  fail("the image is truncated: {} ends at {:.0f} KiB, and the disk at {}", volume.describe(), end,
       disks[disk].size / kKiB);
}

std::string grub_path(const Volume& volume, const std::string& path) {
  return fmt::format("({}){}{}", volume.name, path.starts_with('/') ? "" : "/", path);
}

}  // namespace

std::string cited(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return nlohmann::json(text.substr(0, kLongest))
      .dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::string Volume::describe() const {
  std::string place = cited(name);
  if (name.starts_with(kDiskPrefix)) {
    const std::string partition = field(name, ",", ",");
    const std::size_t digits = std::min(partition.find_first_of("0123456789"), partition.size());
    place = fmt::format("disk {}", std::atoi(name.c_str() + kDiskPrefix.size()));
    if (!partition.empty())
      place = fmt::format("partition {} of {}", std::atoi(partition.c_str() + digits), place);
  }
  return type.empty() ? place : fmt::format("{} ({})", place, type == "ext*" ? "ext2/3/4" : type);
}

Volumes::Volumes(const std::vector<DiskView>& disks, Duration patience) : reader_(disks, patience) {
  const Captured listing = reader_.run({"ls", "-l"});
  if (listing.status != 0)
    fail("the disk's partitions cannot be read: {}", cited(trim(listing.err)));
  std::istringstream lines{listing.out};
  for (std::string line; std::getline(lines, line);) {
    const std::string name = field(trim(line), " ", ": ");
    if (!is_guests(name)) continue;
    if (all_.size() == kMostVolumes) fail("the disks have more than {} partitions", kMostVolumes);
    std::string type = field(line, "Filesystem type ", " ");
    std::erase_if(type, [](char letter) { return letter < ' ' || letter > '~' || letter == ','; });
    all_.push_back({name, type, field(line, "Label `", "'"), field(line, "UUID ", " ")});
    refuse_truncated(all_.back(), line, disks);
  }
  std::ranges::sort(all_, [](const Volume& one, const Volume& other) {
    return ::strverscmp(one.name.c_str(), other.name.c_str()) < 0;
  });
}

const Volume* Volumes::find(std::string_view name) const {
  const auto found = std::ranges::find(all_, name, &Volume::name);
  return found == all_.end() ? nullptr : &*found;
}

const std::set<std::string>& Volumes::list(const Volume& volume, const std::string& folder) {
  const auto [entry, is_new] = listings_.try_emplace(grub_path(volume, folder));
  if (is_new && !volume.type.empty()) {
    std::istringstream names{reader_.run({"ls", entry->first}).out};
    entry->second = {std::istream_iterator<std::string>{names}, {}};
  }
  return entry->second;
}

bool Volumes::has(const Volume& volume, const std::string& path) {
  for (std::size_t start = 1; start < path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size() - 1) + 1;
    if (!list(volume, path.substr(0, start)).contains(path.substr(start, end - start)))
      return false;
    start = end;
  }
  return true;
}

std::optional<Bytes> Volumes::read(const Volume& volume, const std::string& path) {
  const Captured file = reader_.run({"cat", grub_path(volume, path)});
  if (file.status == 0) return copy_of(bytes_of_text(file.out));
  if (file.err.find("not found") != std::string::npos ||
      file.err.find("not a directory") != std::string::npos)
    return std::nullopt;
  const std::string_view reason = trim(file.err);
  fail("{} on {} cannot be read: {}", cited(path), volume.describe(),
       cited(reason.substr(reason.rfind(": ") + 1)));
}

std::optional<std::string> Volumes::read_text(const Volume& volume, const std::string& path) {
  const std::optional<Bytes> bytes = read(volume, path);
  if (bytes && bytes->size() > kLargestSettings)
    fail("{} is larger than {} MiB", cited(path), kLargestSettings / kMiB);
  return bytes ? std::optional{plain_lines(text_of(*bytes))} : std::nullopt;
}

}  // namespace twinvm::images
