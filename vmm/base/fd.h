#pragma once

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "base/bytes.h"

namespace twinvm {

/// Owns a host file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Opens with O_CLOEXEC, or throws an Error that names the path.
Fd open_file(const std::filesystem::path& path, int flags, mode_t mode = 0666);

/// Another descriptor for the same open file, closed on exec.
Fd duplicate(int fd);

/// A path by which this process reaches whatever one of its descriptors refers to.
std::string path_to_descriptor(int fd);

/// An empty file that has no name, closed on exec.
Fd memory_file();

/// Two connected Unix sockets of a type such as SOCK_STREAM, closed on exec.
std::pair<Fd, Fd> socket_pair(int type);

/// The whole of a file, or an Error that names the path.
Bytes read_file(const std::filesystem::path& path);

/// Writes every byte, or throws an Error that starts with `what`.
void write_all(int fd, ByteView bytes, std::string_view what);

}  // namespace twinvm
