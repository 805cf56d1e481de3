#include "platforms/process/sockets/naming.h"

#include <fmt/format.h>
#include <linux/netlink.h>
#include <sys/un.h>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/place.h"
#include "platforms/process/sockets/endpoint.h"
#include "platforms/process/sockets/outside.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kPathAt = offsetof(sockaddr_un, sun_path);

Endpoint endpoint_of(ByteView address) {
  return Endpoint::parse(load<sa_family_t>(address), address);
}

std::string place_of_port(const Socket& socket, unsigned port) {
  return fmt::format("port {} {}", socket.protocol, port);
}

/// One of the file system's is known by its inode, so that any path to it will do.
std::string place_of_local(Call& call, const Socket& socket, ByteView address) {
  const std::string path = path_in(address);
  if (path.empty())
    return fmt::format("name {} {}", socket.type, text_of(address.subspan(kPathAt)));
  const Answer answer = ask_about(call, place_of(call, AT_FDCWD, path, 0), {.op = Op::stat});
  if (answer.own) throw Refusal{ECONNREFUSED};
  const auto status = load<struct stat>(accepted(answer.reply).data);
  if (!S_ISSOCK(status.st_mode)) throw Refusal{ECONNREFUSED};

  return fmt::format("file {} {}", status.st_dev, status.st_ino);
}

void check_local(ByteView address) {
  if (address.size() <= kPathAt || address.size() > sizeof(sockaddr_un) ||
      load<sa_family_t>(address) != AF_UNIX) {
    throw Refusal{EINVAL};
  }
}

/// Whether what is sent to `target` is for this socket, if that is an address of this host's.
bool covers(const Socket& bound, const Endpoint& target) {
  const Endpoint own = endpoint_of(bound.name);
  if (!own.is_any()) return own.host == target.host;
  return own.is_v4() ? target.is_v4()
                     : !target.is_v4() || bound.option(IPPROTO_IPV6, IPV6_V6ONLY) == 0;
}

std::uint16_t free_port(Sockets& sockets, const Socket& socket) {
  constexpr unsigned kFirst = 32768, kCount = 28232;  // As Linux has them by default.
  for (unsigned tries = 0; tries < kCount; ++tries) {
    const unsigned port = kFirst + sockets.ports_given++ % kCount;
    if (sockets.bound_at(place_of_port(socket, port)).empty()) return port;
  }
  throw Refusal{EADDRINUSE};
}

bool is_in_the_way(const Socket& other, const Socket& socket) {
  const auto both = [&](int option) {
    return other.option(SOL_SOCKET, option) != 0 && socket.option(SOL_SOCKET, option) != 0;
  };
  if (both(SO_REUSEPORT) || (both(SO_REUSEADDR) && other.state != Socket::State::listening))
    return false;
  return covers(other, endpoint_of(socket.name)) || covers(socket, endpoint_of(other.name));
}

void bind_port(Call& call, Socket& socket, ByteView address) {
  Sockets& sockets = call.tree().sockets;
  Endpoint endpoint = Endpoint::parse(socket.domain, address);
  if (go_outside(call, socket)) {
    socket.name = accepted(ask_with_address(call, socket, {.op = Op::bind}, address)).data;
  } else {
    if (endpoint.port == 0) endpoint.port = free_port(sockets, socket);
    socket.name = endpoint.address(socket.domain);
    for (const Socket* other : sockets.bound_at(place_of_port(socket, endpoint.port))) {
      if (!is_in_the_way(*other, socket)) continue;
      socket.name.clear();
      throw Refusal{EADDRINUSE};
    }
  }
  sockets.settle(socket, place_of_port(socket, endpoint_of(socket.name).port));
}

void bind_local(Call& call, Socket& socket, Bytes address) {
  constexpr unsigned kAutomaticNames = 1 << 20;
  if (address.size() == kPathAt) {
    const std::string name = fmt::format(
        "{}{:05x}", '\0', checksum(bytes_of(socket.id), call.tree().first_id) % kAutomaticNames);
    address.insert(address.end(), name.begin(), name.end());
  }
  check_local(address);
  const std::string path = path_in(address);
  if (go_outside(call, socket)) {
    accepted(
        ask_with_address(call, socket, {.op = Op::bind, .args = {call.files().umask()}}, address));
  } else if (!path.empty()) {
    Place entry = place_of(call, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
    const Request request{.op = Op::make_node,
                          .args = {S_IFSOCK | ACCESSPERMS, call.files().umask()}};
    const std::int64_t result = ask(call, entry, request).reply.result;
    accepted(result == -EEXIST ? -EADDRINUSE : result);
  } else if (!call.tree().sockets.bound_at(place_of_local(call, socket, address)).empty()) {
    throw Refusal{EADDRINUSE};
  }
  call.tree().sockets.settle(socket, place_of_local(call, socket, address));
  if (!path.empty()) {
    address.resize(kPathAt + path.size());
    address.push_back('\0');
  }
  socket.name = std::move(address);
}

bool is_of_this_host(Call& call, const Endpoint& target) {
  if (target.is_loopback()) return true;
  const Request request{.op = Op::inquire,
                        .args = {static_cast<std::int64_t>(Inquiry::own_address)},
                        .data = target.address(target.is_v4() ? AF_INET : AF_INET6)};
  return call.world().call(request).result == 1;
}

Socket* find_by_port(Call& call, const Socket& sender, const Endpoint& target) {
  std::vector<Socket*> found = call.tree().sockets.bound_at(place_of_port(sender, target.port));
  const auto is_from_sender = [&](const Socket* each) {
    return !sender.name.empty() &&
           endpoint_of(each->peer_name).port == endpoint_of(sender.name).port;
  };
  std::erase_if(found, [&](const Socket* each) {
    if (!covers(*each, target)) return true;
    return sender.is_stream() ? each->state != Socket::State::listening || each->input_ended
                              : !each->peer_name.empty() && !is_from_sender(each);
  });
  const auto is_vague = [](const Socket* each) { return endpoint_of(each->name).is_any(); };
  if (!std::ranges::all_of(found, is_vague)) std::erase_if(found, is_vague);
  if (found.empty() || !is_of_this_host(call, target)) return nullptr;
  return found[sender.id % found.size()];
}

}  // namespace

Bytes read_address(Call& call, VirtualAddress from, std::int64_t size) {
  if (size < 0 || std::cmp_greater(size, sizeof(sockaddr_storage))) throw Refusal{EINVAL};
  Bytes address = call.read(from, size);
  if (address.size() < sizeof(sa_family_t)) throw Refusal{EINVAL};
  return address;
}

void put_address(Call& call, VirtualAddress to, VirtualAddress size, ByteView address) {
  const int room = call.get<int>(size);
  if (room < 0) throw Refusal{EINVAL};
  call.write(to, address.first(std::min<std::size_t>(room, address.size())));
  call.put(size, static_cast<int>(address.size()));
}

Bytes shown_name(const Socket& socket) {
  if (!socket.name.empty()) return socket.name;
  if (socket.domain == AF_NETLINK) return copy_of(bytes_of(sockaddr_nl{AF_NETLINK}));
  return socket.domain == AF_UNIX ? copy_of(bytes_of(sa_family_t{AF_UNIX}))
                                  : Endpoint::any(socket.domain).address(socket.domain);
}

std::string path_in(ByteView address) {
  if (load<sa_family_t>(address) != AF_UNIX) return {};
  const std::string_view text = text_of(address.subspan(kPathAt));
  return std::string{text.substr(0, text.find('\0'))};
}

void bind_socket(Call& call, Socket& socket, Bytes address) {
  if (!socket.name.empty()) throw Refusal{EINVAL};
  if (socket.domain == AF_UNIX) return bind_local(call, socket, std::move(address));
  if (socket.domain != AF_NETLINK) return bind_port(call, socket, address);
  socket.name = copy_of(bytes_of(sockaddr_nl{
      .nl_family = AF_NETLINK, .nl_pid = static_cast<std::uint32_t>(call.process_id())}));
}

void bind_anywhere(Call& call, Socket& socket) {
  if (socket.name.empty()) bind_socket(call, socket, shown_name(socket));
}

Socket* find_inside(Call& call, const Socket& sender, ByteView address) {
  if (sender.domain != AF_UNIX) {
    const Endpoint target = Endpoint::parse(sender.domain, address);
    return find_by_port(call, sender, target.is_any() ? target.on_loopback() : target);
  }
  check_local(address);
  const std::vector<Socket*> found =
      call.tree().sockets.bound_at(place_of_local(call, sender, address));
  if (const std::string path = path_in(address); !found.empty() && !path.empty()) {
    accepted(ask_about(call, place_of(call, AT_FDCWD, path, 0),
                       {.op = Op::access, .args = {AT_EACCESS, W_OK}})
                 .reply);
  }
  if (!found.empty() && found[0]->type != sender.type) throw Refusal{EPROTOTYPE};
  return found.empty() ? nullptr : found[0];
}

Bytes source_towards(Call& call, const Socket& sender, ByteView address) {
  if (sender.domain == AF_UNIX) return sender.name;
  const Endpoint target = Endpoint::parse(sender.domain, address);
  const Endpoint own = endpoint_of(shown_name(sender));
  Endpoint source = !own.is_any()                             ? own
                    : target.is_any() || target.is_loopback() ? target.on_loopback()
                                                              : target;
  source.port = own.port != 0 ? own.port : free_port(call.tree().sockets, sender);
  return source.address(sender.domain);
}

Bytes as_seen_by(const Socket& socket, ByteView address) {
  if (socket.domain == AF_UNIX) return copy_of(address);
  const Endpoint endpoint = endpoint_of(address);
  return (endpoint.is_any() ? endpoint.on_loopback() : endpoint).address(socket.domain);
}

int error_without_network(const Socket& socket, ByteView address) {
  if (socket.domain == AF_UNIX) return ECONNREFUSED;
  return endpoint_of(as_seen_by(socket, address)).is_loopback() ? ECONNREFUSED : ENETUNREACH;
}

}  // namespace twinvm::process
