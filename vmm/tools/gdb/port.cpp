#include "tools/gdb/port.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include <charconv>

#include "base/error.h"
#include "base/letter_case.h"

namespace twinvm::gdb {
namespace {

constexpr std::string_view kLoopback6 = "[::1]";

std::optional<in_addr> loopback_address(const std::string& host) {
  in_addr address{};
  if (::inet_pton(AF_INET, host.c_str(), &address) != 1) return std::nullopt;
  if (ntohl(address.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET) return std::nullopt;
  return address;
}

}  // namespace

std::string Port::name() const { return fmt::format("{}:{}", host, number); }

Fd Port::listen() const {
  const std::string what = "cannot wait for gdb on " + name();
  const auto open = [&](const auto& address, int family) {
    constexpr int kOn = 1;
    Fd socket{checked(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), what)};
    checked(::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn), what);
    checked(::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn), what);
    checked(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            what);
    checked(::listen(socket.get(), 1), what);
    return socket;
  };
  if (host == kLoopback6)
    return open(sockaddr_in6{AF_INET6, htons(number), 0, in6addr_loopback}, AF_INET6);
  return open(sockaddr_in{AF_INET, htons(number), loopback_address(host).value()}, AF_INET);
}

std::optional<Port> parse_port(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  const bool has_host = colon != std::string_view::npos;
  const bool digits = address.find_first_not_of("0123456789") == std::string_view::npos;
  if (address.find('/') != std::string_view::npos || (!has_host && !digits)) return std::nullopt;

  Port port{std::string{has_host ? address.substr(0, colon) : ""}};
  const std::string_view number = has_host ? address.substr(colon + 1) : address;
  const auto [rest, error] = std::from_chars(number.begin(), number.end(), port.number);
  if (error != std::errc{} || rest != number.end() || port.number == 0) {
    fail("--gdb: '{}' is not a port from 1 to {}", number, UINT16_MAX);
  }
  if (port.host.empty() || lowered(port.host) == "localhost") port.host = "127.0.0.1";
  if (port.host != kLoopback6 && !loopback_address(port.host)) {
    fail(
        "--gdb: {} is not a loopback address, and whoever connects is in control of the guest; "
        "from another machine, use ssh -L",
        port.host);
  }
  return port;
}

}  // namespace twinvm::gdb
