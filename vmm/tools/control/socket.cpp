#include "tools/control/socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/passing.h"

namespace twinvm::control {
namespace {

Fd make_socket() { return Fd{checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")}; }

int attach(decltype(&::connect) call, const Fd& socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    fail("'{}': a socket's path must have 1 to {} bytes", path, sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

ListeningSocket::ListeningSocket(std::string path)
    : path_(std::move(path)), fd_(claim_descriptor(path_)) {
  constexpr int kBacklog = 16;
  if (fd_) return;
  fd_ = make_socket();
  if (struct stat status{}; ::lstat(path_.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) fail("{}: it exists and is not a socket", path_);
    if (attach(::connect, make_socket(), path_) == 0 || errno != ECONNREFUSED) {
      fail("{}: another process is listening there", path_);
    }
    ::unlink(path_.c_str());
  }
  // Linux gives the new file the socket's own mode, so it is never open to others.
  checked(::fchmod(fd_.get(), S_IRUSR | S_IWUSR), path_);
  checked(attach(::bind, fd_, path_), path_);
  checked(::listen(fd_.get(), kBacklog), path_);
  made_ = true;
}

ListeningSocket::~ListeningSocket() {
  if (made_) ::unlink(path_.c_str());
}

Fd connect_to(const std::string& path) {
  Fd socket = make_socket();
  checked(attach(::connect, socket, path), fmt::format("cannot reach a guest at {}", path));
  return socket;
}

}  // namespace twinvm::control
