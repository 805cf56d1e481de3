#include "platforms/pc/disk_image.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cerrno>
#include <thread>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/shell_word.h"
#include "world/descriptors.h"
#include "world/disk/disk.h"
#include "world/disk/qcow2_file.h"

namespace twinvm::pc {
namespace {

constexpr std::size_t kSectorSize = 512;

using world::DiskFormat;
using world::FilePtr;

DiskFormat parse_format(const std::string& text) {
  if (lowered(text) == "raw") return DiskFormat::raw;
  if (lowered(text) == "qcow2") return DiskFormat::qcow2;
  fail("'{}' is not a disk's format; the formats are raw and qcow2", text);
}

std::optional<DiskFormat> format_by_name(const std::filesystem::path& path) {
  const std::string extension = lowered(path.extension().native());
  if (extension == ".qcow2") return DiskFormat::qcow2;
  return extension == ".raw" || std::filesystem::is_block_file(path)
             ? std::optional{DiskFormat::raw}
             : std::nullopt;
}

/// For a file whose name does not tell, such as the .img that Ubuntu gives its qcow2 images.
DiskFormat format_by_header(const Fd& file, const std::filesystem::path& path) {
  const auto claimed =
      world::claimed_format(world::read_range(file.get(), 0, kSectorSize, path.native()));
  if (!claimed) return DiskFormat::raw;
  if (const auto mark = world::raw_mark_of(path); std::filesystem::exists(mark)) {
    say(fmt::format("{} is read as raw, since {} says that a guest wrote its header", path.native(),
                    mark.native()));
    return DiskFormat::raw;
  }
  if (claimed == "qcow2") return DiskFormat::qcow2;
  fail(
      "{} looks like a {} image, and disks must be raw or qcow2. Convert it: qemu-img convert -f "
      "{} -O qcow2 {} {}",
      path.native(), *claimed, *claimed, shell_word(path),
      shell_word(std::filesystem::path{path}.replace_extension(".qcow2")));
}

Fd open_container(const std::filesystem::path& path, bool writable) {
  struct stat status {};
  checked(::stat(path.c_str(), &status), fmt::format("the disk {}", path.native()));
  if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
    fail("the disk {} is neither a file nor a block device", path.native());
  }
  // On a block device, O_EXCL fails while it is mounted.
  const int access = writable ? O_RDWR | (S_ISBLK(status.st_mode) ? O_EXCL : 0) : O_RDONLY;
  Fd file{::open(path.c_str(), access | O_CLOEXEC)};
  if (!file && writable && (errno == EACCES || errno == EROFS)) {
    fail(
        "the disk {} cannot be opened for writing ({}); add ,ro to its name to only read it, "
        "or use --overlay",
        path.native(), describe_errno(errno));
  }
  if (!file) fail_errno(fmt::format("the disk {}", path.native()));

  return file;
}

void lock(const Fd& file, const std::filesystem::path& path, bool exclusive, Duration patience) {
  // The two kinds of lock do not see each other. QEMU takes the first, and flock(1) the second.
  struct flock whole {};
  whole.l_type = exclusive ? F_WRLCK : F_RDLCK;
  for (const Instant end = Clock::now() + patience;; std::this_thread::sleep_for(20ms)) {
    if (::fcntl(file.get(), F_OFD_SETLK, &whole) == 0 &&
        ::flock(file.get(), (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0) {
      return;
    }
    if (Clock::now() >= end) break;
  }
  if (errno != EAGAIN && errno != EACCES)
    fail_errno(fmt::format("cannot lock the disk {}", path.native()));
  fail("the disk {} is locked: another program is using it, or it is given twice", path.native());
}

bool take_suffix(std::string_view& spec, std::string_view suffix) {
  if (!lowered(spec).ends_with(suffix)) return false;
  spec.remove_suffix(suffix.size());
  return true;
}

/// The value of the last option, if that starts with `prefix`.
bool take_value(std::string_view& spec, std::string_view prefix, std::string& value) {
  const std::size_t comma = spec.rfind(',');
  if (comma == std::string_view::npos || !lowered(spec.substr(comma)).starts_with(prefix))
    return false;
  value = std::exchange(spec, spec.substr(0, comma)).substr(comma + prefix.size());
  return true;
}

FilePtr open_image(const std::filesystem::path& path, std::optional<DiskFormat> stated,
                   bool written) {
  Fd file = open_container(path, written);
  if ((stated ? *stated : format_by_header(file, path)) == DiskFormat::raw) {
    lock(file, path, written, 0s);
    return std::make_shared<world::HostFile>(std::move(file));
  }
  lock(file, path, written, 2s);  // The server of a run that was killed may still be finishing.
  world::Qcow2Chain chain{path};
  // If a guest did write this header, it then still sees nothing but its own bytes.
  if (!stated && !chain.backing_files().empty()) {
    fail(
        "{} looks like a qcow2 image with a backing file. If it is one, add ,format=qcow2 to its "
        "name; if it is raw, add ,format=raw",
        path.native());
  }
  return std::make_shared<world::Qcow2File>(std::move(file), std::move(chain));
}

std::uint64_t size_of(world::File& file) {
  return std::max<std::int64_t>(file.perform({.op = Op::seek, .args = {0, SEEK_END}}).result, 0);
}

void refuse_stale(const std::filesystem::path& survivor, const std::filesystem::path& other) {
  const std::string mark =
      std::filesystem::weakly_canonical(survivor).concat(ras::Disk::kSurvivorSuffix);
  if (!std::filesystem::exists(mark)) return;
  fail("{} failed in an earlier run and is out of date. Renew it: cp {} {} && rm {}",
       other.native(), shell_word(survivor), shell_word(other), shell_word(mark));
}

/// Under another name until it is whole.
void copy_image(const DiskImage& image, const std::filesystem::path& path) {
  const std::string unfinished = path.native() + ".unfinished";
  const Fd copy = open_file(unfinished, O_WRONLY | O_CREAT | O_TRUNC,
                            image.file->status().st_mode & DEFFILEMODE);
  if (const auto* qcow2 = dynamic_cast<const world::Qcow2File*>(image.file.get())) {
    qcow2->chain().copy_to(unfinished);
  } else {
    for (off_t done = 0; std::cmp_less(done, image.size);) {
      if (checked(::sendfile(copy.get(), image.file->descriptor(), &done, image.size - done),
                  unfinished) == 0)
        break;
    }
  }
  checked(::fsync(copy.get()), unfinished);
  checked(::rename(unfinished.c_str(), path.c_str()), path.native());
}

FilePtr open_mirror(const std::filesystem::path& path, const std::filesystem::path& image_path,
                    const DiskImage& image, bool written) {
  if (std::error_code ignored; std::filesystem::equivalent(path, image_path, ignored))
    fail("{} is its own mirror", path.native());
  const bool qcow2 = world::is_qcow2(*image.file);
  FilePtr mirror = open_image(path, qcow2 ? DiskFormat::qcow2 : DiskFormat::raw, written);
  if (size_of(*mirror) != image.size) {
    fail("the mirror {} is not as large as {}; name a file that does not exist, and it is made",
         path.native(), image_path.native());
  }
  return mirror;
}

}  // namespace

std::vector<std::filesystem::path> DiskImage::paths() const {
  std::vector<std::filesystem::path> all;
  for (const FilePtr& copy : {file, mirror}) {
    if (copy) all.emplace_back(world::path_of_descriptor(copy->descriptor()));
    if (const auto* qcow2 = dynamic_cast<const world::Qcow2File*>(copy.get())) {
      std::ranges::copy(qcow2->chain().backing_files(), std::back_inserter(all));
    }
  }
  return all;
}

DiskImage open_disk(std::string_view spec, bool overlay) {
  DiskImage disk;
  std::string mirror, format;
  const auto take_values = [&] {
    while (take_value(spec, ",serial=", disk.serial) || take_value(spec, ",mirror=", mirror) ||
           take_value(spec, ",format=", format)) {
    }
  };
  take_values();
  disk.read_only = !take_suffix(spec, ",rw") && take_suffix(spec, ",ro");
  if (std::error_code ignored; !std::filesystem::exists(spec, ignored)) take_values();
  const std::filesystem::path path = spec;
  if (!mirror.empty()) {
    refuse_stale(path, mirror);
    refuse_stale(mirror, path);
  }

  const bool written = !disk.read_only && !overlay;
  disk.file =
      open_image(path, format.empty() ? format_by_name(path) : parse_format(format), written);
  disk.size = size_of(*disk.file);
  if (disk.size < kSectorSize) fail("the disk {} is smaller than one sector", path.native());
  if (mirror.empty()) return disk;
  if (written && !std::filesystem::exists(mirror)) copy_image(disk, mirror);
  disk.mirror = open_mirror(mirror, path, disk, written);
  return disk;
}

DiskImage reopen_disk(const std::string& image, const std::string& mirror, DiskFormat format,
                      bool written) {
  DiskImage disk = open_disk(fmt::format("{},{},format={}", image, written ? "rw" : "ro",
                                         format == DiskFormat::raw ? "raw" : "qcow2"),
                             false);
  if (mirror.empty()) return disk;
  if (!std::filesystem::exists(mirror)) {
    fail("the guest needs the mirror {}. To go on without it: touch {}", mirror,
         shell_word(image + std::string{ras::Disk::kSurvivorSuffix}));
  }
  disk.mirror = open_mirror(mirror, image, disk, written);
  return disk;
}

}  // namespace twinvm::pc
