#include "platforms/process/sockets/calls.h"

#include <linux/capability.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/sockets/naming.h"
#include "platforms/process/sockets/outside.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

using enum Socket::State;

constexpr int kTypeFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr unsigned kLargestBacklog = 4096;

/// Other families and protocols are refused as by a kernel that is built without them.
int choose_protocol(Call& call, int domain, int type, int protocol) {
  if (type < SOCK_STREAM || type > SOCK_PACKET) throw Refusal{EINVAL};
  if (domain == AF_UNIX) {
    if (protocol != 0 && protocol != PF_UNIX) throw Refusal{EPROTONOSUPPORT};
    if (type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET)
      throw Refusal{ESOCKTNOSUPPORT};
    return 0;
  }
  if (domain == AF_NETLINK)
    return protocol == NETLINK_ROUTE ? protocol : throw Refusal{EPROTONOSUPPORT};
  if (domain != AF_INET && domain != AF_INET6) throw Refusal{EAFNOSUPPORT};
  if (type == SOCK_RAW)
    accepted(std::get<std::int64_t>(privileged(call, CAP_NET_RAW, "a raw socket")));
  if (type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP)) return IPPROTO_TCP;
  if (type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP)) return IPPROTO_UDP;
  if (type == SOCK_DGRAM && protocol == IPPROTO_UDPLITE) return protocol;
  throw Refusal{protocol == 0 ? ESOCKTNOSUPPORT : EPROTONOSUPPORT};
}

/// From the three arguments of socket and socketpair.
Socket& open_socket(Call& call) {
  const int domain = call.arg<int>(0);
  const int type = call.arg<int>(1) & ~kTypeFlags;
  const int protocol = choose_protocol(call, domain, type, call.arg<int>(2));
  call.files().unused(call.descriptor_limit());
  Socket& socket = add_socket(call.tree(), domain, type, protocol);
  install(call, SocketRef{socket.id}, O_RDWR | (call.arg<int>(1) & kTypeFlags));
  return socket;
}

Result sys_socket(Call& call) {
  if (call.in_version_1()) return make_socket_of_version_1(call);
  const int fd = call.files().unused(call.descriptor_limit());
  open_socket(call);
  return fd;
}

void join(Socket& socket, const Socket& peer, const ucred& peer_credentials) {
  socket.state = connected;
  socket.peer = peer.id;
  socket.peer_name = as_seen_by(socket, shown_name(peer));
  if (socket.domain == AF_UNIX) socket.peer_credentials = peer_credentials;
}

Result sys_socketpair(Call& call) {
  if (call.in_version_1()) return make_socket_of_version_1(call);
  if (call.arg<int>(0) != AF_UNIX) return -EOPNOTSUPP;
  announce_pair(call, call.pointer(3));
  Socket& one = open_socket(call);
  Socket& other = open_socket(call);
  join(one, other, credentials_of(call.process()));
  join(other, one, credentials_of(call.process()));
  return 0;
}

Result sys_bind(Call& call, Socket& socket) {
  bind_socket(call, socket, read_address(call, call.pointer(1), call.arg<int>(2)));
  return 0;
}

Result sys_listen(Call& call, Socket& socket) {
  if (!socket.has_connections()) return -EOPNOTSUPP;
  if ((socket.state != fresh && socket.state != listening) ||
      (socket.domain == AF_UNIX && socket.name.empty()))
    return -EINVAL;
  bind_anywhere(call, socket);
  if (socket.outside != Handle::none) {
    accepted(call.world().call(
        {.op = Op::listen, .handle = socket.outside, .args = {call.arg<int>(1)}}));
  }
  socket.state = listening;
  socket.input_ended = false;
  socket.backlog = std::min(call.arg<unsigned>(1), kLargestBacklog);
  socket.credentials = credentials_of(call.process());
  return 0;
}

Result accept_with(Call& call, Socket& listener, int flags) {
  only(kTypeFlags, flags);
  if (!listener.has_connections()) return -EOPNOTSUPP;
  if (listener.state != listening || listener.input_ended) return -EINVAL;
  if (listener.arrivals.empty()) return await_socket(call, listener, SO_RCVTIMEO);
  call.files().unused(call.descriptor_limit());
  Socket& arrival = call.tree().sockets.at(listener.arrivals.front());
  if (call.arg(1) != 0) put_address(call, call.pointer(1), call.pointer(2), arrival.peer_name);
  listener.arrivals.pop_front();
  draw_in(call.tree(), arrival);
  draw_in(call.tree(), listener);
  announce_change(call.tree(), listener);
  return install(call, SocketRef{arrival.id}, O_RDWR | flags);
}

Result sys_accept(Call& call, Socket& socket) { return accept_with(call, socket, 0); }
Result sys_accept4(Call& call, Socket& socket) {
  return accept_with(call, socket, call.arg<int>(3));
}

Result connect_inside(Call& call, Socket& socket, Socket& listener, ByteView address) {
  if (listener.state != listening || listener.input_ended) return -ECONNREFUSED;
  if (socket.domain == AF_UNIX && listener.arrivals.size() > listener.backlog) {
    Wait wait = await_socket(call, socket, SO_SNDTIMEO);
    wait.objects = {listener.id};
    return wait;
  }
  socket.name = source_towards(call, socket, address);
  Socket& arrival = add_socket(call.tree(), listener.domain, listener.type, listener.protocol);
  arrival.name = socket.domain == AF_UNIX ? listener.name : as_seen_by(listener, address);
  arrival.options = listener.options;
  join(socket, arrival, listener.credentials);
  join(arrival, socket, credentials_of(call.process()));
  listener.arrivals.push_back(arrival.id);
  announce_change(call.tree(), listener);
  announce_change(call.tree(), socket);
  return socket.domain == AF_UNIX || opened(call, call.arg<int>(0)).blocks() ? 0 : -EINPROGRESS;
}

/// It only says where packets go, and whose are taken.
Result aim_packets(Call& call, Socket& socket, ByteView address) {
  if (socket.domain == AF_NETLINK) return 0;
  if (load<sa_family_t>(address) == AF_UNSPEC) {
    if (socket.leads_outside) ask_with_address(call, socket, {.op = Op::connect}, address);
    socket.state = fresh;
    socket.peer = 0;
    socket.peer_name.clear();
    socket.leads_outside = false;
    return 0;
  }
  if (socket.domain == AF_UNIX) {
    const Socket* peer = find_inside(call, socket, address);
    if (peer == nullptr) return connect_outside(call, socket, address);
    join(socket, *peer, socket.peer_credentials);
    socket.leads_outside = false;
    return 0;
  }
  bind_anywhere(call, socket);
  const std::int64_t result = connect_outside(call, socket, address);
  if (socket.outside != Handle::none || result != -ECONNREFUSED) return result;
  socket.name = source_towards(call, socket, address);
  socket.peer_name = as_seen_by(socket, address);
  socket.state = connected;
  return 0;
}

Result sys_connect(Call& call, Socket& socket) {
  const Bytes address = read_address(call, call.pointer(1), call.arg<int>(2));
  if (!socket.has_connections()) return aim_packets(call, socket, address);
  if (socket.state == fresh && socket.error != 0) return -std::exchange(socket.error, 0);
  if (socket.state == connected) return call.progress().waited ? 0 : -EISCONN;
  if (socket.state == listening) return socket.domain == AF_UNIX ? -EINVAL : -EISCONN;

  const bool blocks = opened(call, call.arg<int>(0)).blocks();
  std::int64_t result = -EALREADY;
  if (socket.state == fresh) {
    if (Socket* listener = find_inside(call, socket, address))
      return connect_inside(call, socket, *listener, address);
    result = connect_outside(call, socket, address);
  }
  if (result == -EAGAIN && blocks && socket.domain == AF_UNIX) return try_again_soon(call);
  if (socket.state != connecting || !blocks) return result;
  try {
    return await_socket(call, socket, SO_SNDTIMEO);
  } catch (const Refusal&) {
    return -EINPROGRESS;
  }
}

Result sys_shutdown(Call& call, Socket& socket) {
  const auto how = call.arg<unsigned>(1);
  if (how > SHUT_RDWR) return -EINVAL;
  const bool unconnected = socket.state == fresh && socket.domain != AF_UNIX;
  if (unconnected && socket.has_connections()) return -ENOTCONN;
  if (socket.outside != Handle::none && (socket.leads_outside || socket.state == listening)) {
    call.world().call({.op = Op::shut_socket, .handle = socket.outside, .args = {how}});
  }
  socket.input_ended = socket.input_ended || how != SHUT_WR;
  socket.output_ended = socket.output_ended || how != SHUT_RD;
  announce_change(call.tree(), socket);
  if (Socket* peer = call.tree().sockets.find(socket.peer);
      peer != nullptr && socket.has_connections()) {
    peer->input_ended = peer->input_ended || how != SHUT_RD;
    peer->output_ended = peer->output_ended || (how != SHUT_WR && socket.domain == AF_UNIX);
    announce_change(call.tree(), *peer);
  }
  return unconnected ? -ENOTCONN : 0;
}

Result sys_getsockname(Call& call, Socket& socket) {
  put_address(call, call.pointer(1), call.pointer(2), shown_name(socket));
  return 0;
}

Result sys_getpeername(Call& call, Socket& socket) {
  if (socket.state != connected) return -ENOTCONN;
  put_address(call, call.pointer(1), call.pointer(2), socket.peer_name);
  return 0;
}

constexpr auto kSocketCalls = std::to_array<SystemCall>({
    {SYS_socket, sys_socket},
    {SYS_socketpair, sys_socketpair},
    {SYS_bind, on_socket<sys_bind>},
    {SYS_listen, on_socket<sys_listen>},
    {SYS_accept, on_socket<sys_accept>},
    {SYS_accept4, on_socket<sys_accept4>},
    {SYS_connect, on_socket<sys_connect>},
    {SYS_shutdown, on_socket<sys_shutdown>},
    {SYS_getsockname, on_socket<sys_getsockname>},
    {SYS_getpeername, on_socket<sys_getpeername>},
});

}  // namespace

Socket* socket_in(Call& call) {
  const auto* ref = opened(call, call.arg<int>(0)).as<SocketRef>();
  return ref != nullptr ? &call.tree().sockets.at(ref->socket) : nullptr;
}

Wait await_socket(Call& call, const Socket& socket, int timeout, int flags) {
  if ((flags & MSG_DONTWAIT) != 0 || !opened(call, call.arg<int>(0)).blocks())
    throw Refusal{EAGAIN};
  const auto setting = socket.options.find({SOL_SOCKET, timeout});
  const Duration patience =
      setting != socket.options.end() ? checked_duration(load<timeval>(setting->second)) : 0ns;
  if (patience == 0ns) return {.objects = {socket.id}};
  const Instant deadline = call.deadline_after(patience);
  if (call.now() >= deadline) throw Refusal{EAGAIN};
  return {{deadline}, Wait::OnSignal::interrupt, {socket.id}};
}

SystemCalls socket_calls() { return kSocketCalls; }

}  // namespace twinvm::process
