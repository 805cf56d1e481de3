#include "support/loopback.h"

#include <netinet/in.h>

#include "base/error.h"
#include "base/poller.h"

namespace twinvm::test {
namespace {

Fd open_socket(int type, std::uint16_t port, decltype(&::connect) attach) {
  Fd socket{checked(::socket(AF_INET, type | SOCK_CLOEXEC, 0), "socket")};
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  checked(attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "loopback");
  return socket;
}

}  // namespace

Fd bind_loopback(int type) {
  Fd socket = open_socket(type, 0, ::bind);
  if (type == SOCK_STREAM) checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

std::uint16_t port_of(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  checked(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return ntohs(address.sin_port);
}

std::uint16_t free_port() { return port_of(bind_loopback(SOCK_STREAM)); }

Fd reserve_port() {
  constexpr int kOn = 1;
  Fd socket = open_socket(SOCK_STREAM, 0, ::bind);
  checked(::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn), "setsockopt");
  return socket;
}

Fd connect_loopback(std::uint16_t port) { return open_socket(SOCK_STREAM, port, ::connect); }

std::string receive(const Fd& from, Duration patience) {
  std::string bytes(128 * kKiB, 0);
  ssize_t count = 0;
  Poller poller;
  poller.watch(from.get(), POLLIN,
               [&](int) { count = ::read(from.get(), bytes.data(), bytes.size()); });
  poller.wait_until(Clock::now() + patience);
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

}  // namespace twinvm::test
