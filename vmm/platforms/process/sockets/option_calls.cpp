// A Socket's options and ioctls.

#include <fmt/format.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/sockets/calls.h"
#include "platforms/process/sockets/outside.h"
#include "platforms/process/tree.h"
#include "world/sockets/options.h"

namespace twinvm::process {
namespace {

using world::SocketOption;

const SocketOption& option_named(Call& call, const Socket& socket) {
  const int level = call.arg<int>(1);
  if (socket.domain == AF_UNIX && level != SOL_SOCKET) throw Refusal{EOPNOTSUPP};
  const bool has_level = level == SOL_SOCKET || level == socket.protocol || level == IPPROTO_IP ||
                         level == (socket.domain == AF_INET6     ? IPPROTO_IPV6
                                   : socket.domain == AF_NETLINK ? SOL_NETLINK
                                                                 : 0);
  const SocketOption* known = world::find_socket_option(level, call.arg<int>(2));
  // Kernels differ in their options, so a program must be ready for this.
  if (!has_level || known == nullptr) throw Refusal{ENOPROTOOPT};
  return *known;
}

/// Whether the host's socket is to be asked, even if it has to be made for that.
bool asks_host(Call& call, Socket& socket, const SocketOption& option) {
  return option.kind == SocketOption::Kind::of_host && go_outside(call, socket);
}

int buffer_size(int wish) {
  constexpr unsigned kLeast = 2304, kMost = 208 * kKiB;
  return static_cast<int>(2 * std::clamp(static_cast<unsigned>(wish), kLeast, kMost));
}

Result sys_setsockopt(Call& call, Socket& socket) {
  const SocketOption& option = option_named(call, socket);
  const int size = call.arg<int>(4);
  const bool to_host = option.kind == SocketOption::Kind::of_host;
  if (size < (to_host ? 0 : option.level == IPPROTO_IP ? 1 : option.size)) return -EINVAL;
  Bytes value = call.read(call.pointer(3), std::min(size, option.size));
  if (!to_host) value.resize(option.size);

  const bool is_timeout =
      option.level == SOL_SOCKET && (option.name == SO_RCVTIMEO || option.name == SO_SNDTIMEO);
  if (is_timeout &&
      std::cmp_greater_equal(static_cast<std::uint64_t>(load<timeval>(value).tv_usec), 1s / 1us))
    return -EDOM;
  if (option.kind == SocketOption::Kind::flag) store<int>(value, 0, load<int>(value) != 0 ? 1 : 0);
  if (asks_host(call, socket, option) || socket.outside != Handle::none) {
    accepted(call.world().call({.op = Op::set_option,
                                .handle = socket.outside,
                                .args = {option.level, option.name, to_host ? 1 : 0},
                                .data = value}));
  }
  if (to_host) return 0;
  if (option.level == SOL_SOCKET && (option.name == SO_SNDBUF || option.name == SO_RCVBUF)) {
    store(value, 0, buffer_size(load<int>(value)));
  }
  socket.options[{option.level, option.name}] = std::move(value);
  return 0;
}

std::optional<int> fact_about(Socket& socket, int name) {
  switch (name) {
    case SO_TYPE: return socket.type;
    case SO_DOMAIN: return socket.domain;
    case SO_PROTOCOL: return socket.protocol;
    case SO_ACCEPTCONN: return socket.state == Socket::State::listening ? 1 : 0;
    case SO_ERROR: return std::exchange(socket.error, 0);
    default: return std::nullopt;
  }
}

Bytes value_of_option(Call& call, Socket& socket) {
  if (call.arg<int>(1) == SOL_SOCKET) {
    if (call.arg<int>(2) == SO_PEERCRED) return copy_of(bytes_of(socket.peer_credentials));
    if (const auto fact = fact_about(socket, call.arg<int>(2))) return copy_of(bytes_of(*fact));
  }
  const SocketOption& option = option_named(call, socket);
  if (asks_host(call, socket, option)) {
    return accepted(call.world().call({.op = Op::get_option,
                                       .handle = socket.outside,
                                       .args = {option.level, option.name}}))
        .data;
  }
  if (const auto set = socket.options.find({option.level, option.name});
      set != socket.options.end())
    return set->second;
  Bytes value(option.size);
  store(value, 0, option.initial);
  return value;
}

Result sys_getsockopt(Call& call, Socket& socket) {
  call.put(call.pointer(4), put_cut(call, 3, value_of_option(call, socket)));
  return 0;
}

Result list_interfaces(Call& call) {
  auto list = call.get<ifconf>(call.pointer(2));
  Bytes all = accepted(call.world().call({.op = Op::ask_interface, .args = {SIOCGIFCONF}})).data;
  if (list.ifc_buf != nullptr) {
    all.resize(std::min(all.size(), std::max(list.ifc_len, 0) / sizeof(ifreq) * sizeof(ifreq)));
    call.write(VirtualAddress{reinterpret_cast<std::uint64_t>(list.ifc_buf)}, all);
  }
  call.put(call.pointer(2), static_cast<int>(all.size()));
  return 0;
}

std::size_t waiting_bytes(const Socket& socket) {
  std::size_t count = 0;
  for (const Message& message : socket.inbox) {
    count += message.data.size() - message.taken;
    if (!socket.has_connections()) break;
  }
  return count;
}

constexpr auto kOptionCalls = std::to_array<SystemCall>({
    {SYS_setsockopt, on_socket<sys_setsockopt>},
    {SYS_getsockopt, on_socket<sys_getsockopt>},
});

}  // namespace

Result control_socket(Call& call, ObjectId id, std::uint32_t number) {
  constexpr unsigned kOfSockets = 0x89;
  switch (number) {
    case FIONREAD:
      call.put(call.pointer(2), static_cast<int>(waiting_bytes(call.tree().sockets.at(id))));
      return 0;
    case SIOCOUTQ:
    case SIOCOUTQNSD:
    case SIOCATMARK: call.put(call.pointer(2), 0); return 0;
    case FIOASYNC: {
      Description& description = opened(call, call.arg<int>(0));
      const int wish = call.get<int>(call.pointer(2)) != 0 ? O_ASYNC : 0;
      return set_flags(call, description, (description.flags & ~O_ASYNC) | wish);
    }
    case SIOCGIFCONF: return list_interfaces(call);
    case SIOCETHTOOL: return -EOPNOTSUPP;
    default: break;
  }
  if (_IOC_TYPE(number) != kOfSockets) return -ENOTTY;
  if (!world::asks_about_interface(number))
    return call.unsupported(fmt::format("ioctl {:#x} on a socket", number), ENOTTY);
  const Request request{
      .op = Op::ask_interface, .args = {number}, .data = call.read(call.pointer(2), sizeof(ifreq))};
  call.write(call.pointer(2), accepted(call.world().call(request)).data);
  return 0;
}

SystemCalls socket_option_calls() { return kOptionCalls; }

}  // namespace twinvm::process
