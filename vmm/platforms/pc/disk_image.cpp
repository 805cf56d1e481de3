#include "platforms/pc/disk_image.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/letter_case.h"
#include "world/disk/disk.h"

namespace twinvm::pc {
namespace {

constexpr std::size_t kSectorSize = 512;

struct Format {
  std::string_view name;
  std::string_view magic;
};

constexpr std::array<Format, 4> kOtherFormats{
    {{"qcow2", "QFI\xfb"}, {"vmdk", "KDMV"}, {"vhdx", "vhdxfile"}, {"vpc", "conectix"}}};

/// As one word for a shell, for commands that a message suggests.
std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  const bool plain = text.find_first_of(" \t\n'\"\\$`*?[]{}()<>|&;#~!") == std::string::npos;
  return plain ? text : word + "'";
}

void refuse_other_formats(const Fd& file, const std::filesystem::path& path) {
  Bytes start(kSectorSize);
  checked(::pread(file.get(), start.data(), start.size(), 0), path.native());
  for (const auto& [name, magic] : kOtherFormats) {
    if (!text_of(start).starts_with(magic)) continue;
    std::filesystem::path converted = path;
    converted =
        path.extension() == ".raw" ? converted.concat(".raw") : converted.replace_extension(".raw");
    fail("{} is a {} image, and disks must be raw. Convert it: qemu-img convert -f {} -O raw {} {}",
         path.native(), name, name, shell_word(path), shell_word(converted));
  }
}

Fd open_raw(const std::filesystem::path& path, bool writable) {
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

  refuse_other_formats(file, path);
  return file;
}

void lock(const Fd& file, const std::filesystem::path& path, bool exclusive) {
  // The two kinds of lock do not see each other. QEMU takes the first, and flock(1) the second.
  struct flock whole {};
  whole.l_type = exclusive ? F_WRLCK : F_RDLCK;
  if (::fcntl(file.get(), F_OFD_SETLK, &whole) == 0 &&
      ::flock(file.get(), (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0) {
    return;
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

std::uint64_t size_of(const Fd& file, const std::filesystem::path& path) {
  return checked(::lseek(file.get(), 0, SEEK_END), path.native());
}

void refuse_stale(const std::filesystem::path& survivor, const std::filesystem::path& other) {
  const std::string mark =
      std::filesystem::weakly_canonical(survivor).concat(ras::Disk::kSurvivorSuffix);
  if (!std::filesystem::exists(mark)) return;
  fail("{} failed in an earlier run and is out of date. Renew it: cp {} {} && rm {}",
       other.native(), shell_word(survivor), shell_word(other), shell_word(mark));
}

/// Under another name until it is whole.
void copy_image(const Fd& image, std::uint64_t size, const std::filesystem::path& path) {
  struct stat status {};
  checked(::fstat(image.get(), &status), "fstat");
  const std::string unfinished = path.native() + ".unfinished";
  const Fd copy = open_file(unfinished, O_WRONLY | O_CREAT | O_TRUNC, status.st_mode & DEFFILEMODE);
  for (off_t done = 0; std::cmp_less(done, size);) {
    if (checked(::sendfile(copy.get(), image.get(), &done, size - done), unfinished) == 0) break;
  }
  checked(::fsync(copy.get()), unfinished);
  checked(::rename(unfinished.c_str(), path.c_str()), path.native());
}

Fd open_mirror(const std::filesystem::path& path, const std::filesystem::path& image_path,
               const DiskImage& image, bool written) {
  Fd mirror = open_raw(path, written);
  if (std::filesystem::equivalent(path, image_path)) fail("{} is its own mirror", path.native());
  lock(mirror, path, written);
  if (size_of(mirror, path) != image.size) {
    fail("the mirror {} is not as large as {}; name a file that does not exist, and it is made",
         path.native(), image_path.native());
  }
  return mirror;
}

}  // namespace

DiskImage open_disk(std::string_view spec, bool overlay) {
  DiskImage disk;
  std::string mirror;
  while (take_value(spec, ",serial=", disk.serial) || take_value(spec, ",mirror=", mirror)) {
  }
  disk.read_only = !take_suffix(spec, ",rw") && take_suffix(spec, ",ro");
  const std::filesystem::path path = spec;
  if (!mirror.empty()) {
    refuse_stale(path, mirror);
    refuse_stale(mirror, path);
  }

  const bool written = !disk.read_only && !overlay;
  disk.file = open_raw(path, written);
  lock(disk.file, path, written);
  disk.size = size_of(disk.file, path);
  if (disk.size < kSectorSize) fail("the disk {} is smaller than one sector", path.native());
  if (mirror.empty()) return disk;
  if (written && !std::filesystem::exists(mirror)) copy_image(disk.file, disk.size, mirror);
  disk.mirror = open_mirror(mirror, path, disk, written);
  return disk;
}

DiskImage reopen_disk(const std::string& image, const std::string& mirror, bool written) {
  DiskImage disk = open_disk(image + (written ? ",rw" : ",ro"), false);
  if (mirror.empty()) return disk;
  if (!std::filesystem::exists(mirror)) {
    fail("the guest needs the mirror {}. To go on without it: touch {}", mirror,
         shell_word(image + std::string{ras::Disk::kSurvivorSuffix}));
  }
  disk.mirror = open_mirror(mirror, image, disk, written);
  return disk;
}

}  // namespace twinvm::pc
