#include "base/private_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"

namespace twinvm {
namespace {

constexpr mode_t kOwnerReadsAndWrites = S_IRUSR | S_IWUSR;

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "twinvm-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) fail_errno(name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

bool is_open_on(int fd, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return ::fstat(fd, &opened) == 0 && S_ISREG(opened.st_mode) &&
         ::stat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

Fd create_private(const std::filesystem::path& path, int flags) {
  // Opening /dev/stderr anew would empty a log, and then write over what others add to it.
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (is_open_on(fd, path)) return duplicate(fd);
  }
  return open_file(path, O_WRONLY | O_CREAT | flags, kOwnerReadsAndWrites);
}

Fd create_secret(const std::filesystem::path& path, int flags) {
  Fd file = open_file(path, O_WRONLY | O_CREAT | flags, kOwnerReadsAndWrites);
  if (is_open_on(file.get(), path))
    checked(::fchmod(file.get(), kOwnerReadsAndWrites), path.native());
  return file;
}

void close_to_everyone(const std::filesystem::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) < 0 || status.st_uid != ::geteuid()) return;
  // Some file systems have no modes to change.
  if ((status.st_mode & S_IRWXO) != 0) ::chmod(path.c_str(), status.st_mode & S_IRWXU);
}

void make_private_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (::mkdir(path.c_str(), S_IRWXU) == 0) return;
  if (errno != EEXIST) fail_errno(path.native());
  close_to_everyone(path);
}

}  // namespace twinvm
