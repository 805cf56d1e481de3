#include "pc/disk_image.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "base/error.h"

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
  if (!spec.ends_with(suffix)) return false;
  spec.remove_suffix(suffix.size());
  return true;
}

std::string take_serial(std::string_view& spec) {
  constexpr std::string_view kSerial = ",serial=";
  const std::size_t comma = spec.rfind(',');
  if (comma == std::string_view::npos || !spec.substr(comma).starts_with(kSerial)) return {};
  return std::string{std::exchange(spec, spec.substr(0, comma)).substr(comma + kSerial.size())};
}

}  // namespace

DiskImage open_disk(std::string_view spec, bool overlay) {
  std::string serial = take_serial(spec);
  const bool read_only = !take_suffix(spec, ",rw") && take_suffix(spec, ",ro");
  const std::filesystem::path path = spec;

  const bool written = !read_only && !overlay;
  Fd file = open_raw(path, written);
  lock(file, path, written);
  const auto size =
      static_cast<std::uint64_t>(checked(::lseek(file.get(), 0, SEEK_END), path.native()));
  if (size < kSectorSize) fail("the disk {} is smaller than one sector", path.native());
  return {std::move(file), size, read_only, std::move(serial)};
}

}  // namespace twinvm::pc
