// Libraries make sockets only to see what the system has, in programs that never use the network.
// So a socket can be made and probed, and the run stops when it is put to use.

#include <fmt/core.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/place.h"
#include "platforms/process/files/sockets.h"

namespace twinvm::process {
namespace {

std::int64_t stop_at_use(Call& call) {
  return call.unsupported(name_of_call(call.number()) + " on a socket", EOPNOTSUPP);
}

/// The address in the second argument, padded with zeros.
template <class Address>
Address address_given(Call& call) {
  Bytes bytes =
      call.read(call.pointer(1), std::min<std::size_t>(call.arg<socklen_t>(2), sizeof(Address)));
  bytes.resize(sizeof(Address));
  return load<Address>(bytes);
}

/// The C library asks these about users and hosts, and goes on to its next source if they are down.
bool is_optional_name_service(std::string_view path) {
  return path.ends_with("/run/nscd/socket") || path.starts_with("/run/systemd/userdb/");
}

Result connect_locally(Call& call) {
  const auto address = address_given<sockaddr_un>(call);
  const std::string path{address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path)};
  if (path.empty()) return stop_at_use(call);
  const Answer answer = ask_about(call, place_of(call, AT_FDCWD, path, 0), {.op = Op::stat});
  if (answer.own || !S_ISSOCK(load<struct stat>(accepted(answer.reply).data).st_mode) ||
      is_optional_name_service(path)) {
    return -ECONNREFUSED;
  }
  return call.unsupported("connect to the socket " + path, ECONNREFUSED);
}

Result connect_loose(Call& call, const LooseSocket& socket) {
  if (socket.domain == AF_UNIX) return connect_locally(call);
  // So getaddrinfo looks for routes to the addresses that it has found, in order to sort them.
  const bool probes = socket.type == SOCK_DGRAM && address_given<sockaddr_in>(call).sin_port == 0;
  return probes ? -ENETUNREACH : stop_at_use(call);
}

/// So libraries test for IPv6, which many hosts have turned off.
bool probes_for_ipv6(Call& call) {
  const auto address = address_given<sockaddr_in6>(call);
  return address.sin6_port == 0 && IN6_IS_ADDR_LOOPBACK(&address.sin6_addr);
}

/// getaddrinfo asks which kinds of address the host has. If it is not told, it offers all.
Result serve_routing_socket(Call& call) {
  switch (call.number()) {
    case SYS_bind: return 0;
    case SYS_getsockname: {
      const sockaddr_nl name{.nl_family = AF_NETLINK,
                             .nl_pid = static_cast<std::uint32_t>(call.process_id())};
      put_cut(call, 1, bytes_of(name));
      call.put<socklen_t>(call.pointer(2), sizeof name);
      return 0;
    }
    case SYS_sendto:
      if (call.get<nlmsghdr>(call.pointer(1)).nlmsg_type == RTM_GETADDR) return -EACCES;
      [[fallthrough]];
    default: return stop_at_use(call);
  }
}

Result get_loose_option(Call& call, const LooseSocket& socket) {
  const int option = call.arg<int>(2);
  if (call.arg<int>(1) != SOL_SOCKET || (option != SO_TYPE && option != SO_DOMAIN)) {
    return stop_at_use(call);
  }
  const int value = option == SO_TYPE ? socket.type : socket.domain;
  call.put(call.pointer(4), put_cut(call, 3, bytes_of(value)));
  return 0;
}

}  // namespace

Result make_loose_socket(Call& call) {
  const int flags = call.arg<int>(1) & (SOCK_CLOEXEC | SOCK_NONBLOCK);
  const LooseSocket socket{call.arg<int>(0), call.arg<int>(1) & ~flags};
  const int protocol = call.arg<int>(2);
  const bool ordinary =
      (socket.domain == AF_UNIX || socket.domain == AF_INET || socket.domain == AF_INET6) &&
      (socket.type == SOCK_STREAM || socket.type == SOCK_DGRAM) &&
      (protocol == 0 || protocol == (socket.type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP));
  if (ordinary || (socket.domain == AF_NETLINK && protocol == NETLINK_ROUTE)) {
    return install(call, socket, O_RDWR | flags);
  }
  return call.unsupported(
      fmt::format("a socket of family {} and type {}", socket.domain, socket.type), EAFNOSUPPORT);
}

Result serve_loose_socket(Call& call, const LooseSocket& socket) {
  if (socket.domain == AF_NETLINK) return serve_routing_socket(call);
  switch (call.number()) {
    case SYS_connect: return connect_loose(call, socket);
    case SYS_bind:
      return socket.domain == AF_INET6 && probes_for_ipv6(call) ? -EADDRNOTAVAIL
                                                                : stop_at_use(call);
    case SYS_getpeername: return -ENOTCONN;
    case SYS_getsockopt: return get_loose_option(call, socket);
    // Whatever could show an option's effect stops the run.
    case SYS_setsockopt: return 0;
    default: return stop_at_use(call);
  }
}

}  // namespace twinvm::process
