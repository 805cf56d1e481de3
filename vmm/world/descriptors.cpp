#include "world/descriptors.h"

#include <fcntl.h>
#include <sched.h>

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

}  // namespace twinvm::world
