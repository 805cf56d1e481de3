#include "world/descriptors.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/error.h"
#include "base/finally.h"
#include "world/host_file.h"

namespace twinvm::world {

std::string path_of_descriptor(int fd) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path_to_descriptor(fd), ignored);
}

bool leads_to(const std::string& path, Identity identity) {
  struct stat status {};
  return path.starts_with('/') && ::lstat(path.c_str(), &status) == 0 &&
         identity_of(status) == identity;
}

void apart(const std::function<void()>& job) {
  std::async(std::launch::async, [&] {
    if (::close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0) ::unshare(CLONE_FILES);
    job();
  }).get();
}

void with_reader(int fd, const std::function<void(int)>& use) {
  const int flags = ::fcntl(fd, F_GETFL);
  if ((flags & (O_PATH | O_DIRECT)) == 0 && (flags & O_ACCMODE) != O_WRONLY) return use(fd);
  apart([&] { use(open_as_owner(path_to_descriptor(fd), O_RDONLY).get()); });
}

Bytes read_range(int fd, std::uint64_t offset, std::size_t size, std::string_view what) {
  Bytes bytes(size);
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(fd, &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count > 0 || errno != EINTR) done += checked(count, what);
  }
  bytes.resize(done);
  return bytes;
}

void write_range(int fd, std::uint64_t offset, ByteView bytes, std::string_view what) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pwrite(fd, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count >= 0 || errno != EINTR) done += checked(count, what);
  }
}

Fd open_as_owner(const std::string& path, int flags) {
  if (Fd file{::open(path.c_str(), flags | O_CLOEXEC)}) return file;
  struct stat status {};
  if (errno != EACCES || ::stat(path.c_str(), &status) < 0 || status.st_uid != ::geteuid()) {
    return open_file(path, flags);
  }
  ::chmod(path.c_str(), status.st_mode | S_IRUSR | S_IWUSR);
  const Finally put_back{[&] { ::chmod(path.c_str(), status.st_mode); }};
  return open_file(path, flags);
}

std::string name_of_descriptor(int fd) {
  constexpr std::array kNames{"standard input", "standard output", "standard error"};
  return fd <= STDERR_FILENO ? kNames.at(fd) : fmt::format("descriptor {}", fd);
}

bool is_synthetic(const File& file) {
  struct statfs system {};
  ::fstatfs(file.descriptor(), &system);
  return system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
         system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC;
}

bool is_remote(const std::string& path) {
  constexpr std::uint32_t kLustre = 0x0bd00bd0;
  constexpr std::uint32_t kGpfs = 0x47504653;
  constexpr std::uint32_t kBeeGfs = 0x19830326;
  constexpr auto kRemote = std::to_array<std::uint32_t>(
      {NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, AFS_SUPER_MAGIC,
       AFS_FS_MAGIC, V9FS_MAGIC, kLustre, kGpfs, kBeeGfs});
  struct statfs system {};
  return ::statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(kRemote, static_cast<std::uint32_t>(system.f_type)) != 0;
}

}  // namespace twinvm::world
