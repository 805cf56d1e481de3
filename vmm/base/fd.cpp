#include "base/fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "base/error.h"

namespace twinvm {

Fd open_file(const std::filesystem::path& path, int flags, mode_t mode) {
  return Fd{checked(::open(path.c_str(), flags | O_CLOEXEC, mode), path.native())};
}

Fd duplicate(int fd) { return Fd{checked(::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "dup")}; }

std::string path_to_descriptor(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

Fd memory_file() { return Fd{checked(::memfd_create("twinvm", MFD_CLOEXEC), "memfd_create")}; }

std::pair<Fd, Fd> socket_pair(int type) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

Bytes read_file(const std::filesystem::path& path) {
  const Fd file = open_file(path, O_RDONLY);
  // One large read where the size is known: in the nested host each is a trip to the real one.
  struct stat status {};
  checked(::fstat(file.get(), &status), path.native());
  Bytes contents(status.st_size + 4 * kKiB);
  for (std::size_t size = 0;;) {
    if (size == contents.size()) contents.resize(2 * size);
    const ssize_t count = ::read(file.get(), &contents[size], contents.size() - size);
    if (count < 0 && errno == EINTR) continue;
    size += checked(count, path.native());
    if (count != 0) continue;
    contents.resize(size);
    return contents;
  }
}

void write_all(int fd, ByteView bytes, std::string_view what) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    bytes = bytes.subspan(checked(count, what));
  }
}

}  // namespace twinvm
