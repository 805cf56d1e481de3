#include <sys/socket.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/plain_sockets.h"
#include "platforms/process/files/transfer.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// What Linux gives a local socket.
constexpr int kSocketBuffer = 208 * kKiB;

/// Before it looks a name up in files, the C library tries its cache daemon, and does well without.
/// That call has these arguments, and comes from inside the library. Version 1 did not note it.
bool looks_for_name_cache(Call& call) {
  if (call.arg<int>(0) != AF_UNIX ||
      call.arg<int>(1) != (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)) {
    return false;
  }
  const cpu::Registers& regs = call.process().scheduler.regs(call.thread());
  const Regions& regions = call.process().memory().regions();
  const auto caller = call.get<VirtualAddress>(VirtualAddress{regs.rsp});
  return regions.find(caller) == regions.find(VirtualAddress{regs.rip});
}

Result sys_socket(Call& call) {
  return looks_for_name_cache(call) ? -EAFNOSUPPORT : refused<EAFNOSUPPORT>(call);
}

Result sys_socketpair(Call& call) {
  const int flags = call.arg<int>(1) & (SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (call.arg<int>(0) != AF_UNIX) return -EOPNOTSUPP;
  if ((call.arg<int>(1) & ~flags) != SOCK_STREAM) {
    return call.noted_as_unsupported("a pair of packet sockets", ESOCKTNOSUPPORT);
  }
  if (call.arg<int>(2) != 0 && call.arg<int>(2) != PF_UNIX) return -EPROTONOSUPPORT;
  announce_pair(call, call.pointer(3));
  OpenFiles& files = call.open_files();
  const PipeEnd there = files.make_pipe();
  const PipeEnd back = files.make_pipe();
  files.pipe(there).capacity = files.pipe(back).capacity = kSocketBuffer;
  install(call, SocketEnd{back, there}, O_RDWR | flags);
  install(call, SocketEnd{there, back}, O_RDWR | flags);
  return 0;
}

/// The socket in the first argument, or null if it is an inherited one.
const SocketEnd* socket_of(Call& call) {
  const Description& description = opened(call, call.arg<int>(0));
  const auto* file = description.as<WorldFile>();
  if (file != nullptr && S_ISSOCK(file->type)) return nullptr;
  return &opened_as<SocketEnd>(call, call.arg<int>(0), ENOTSOCK);
}

template <int kError>
Result fails_on_a_socket(Call& call) {
  socket_of(call);
  return -kError;
}

Result not_offered_on_a_socket(Call& call) {
  socket_of(call);
  return refused<EOPNOTSUPP>(call);
}

Result sys_shutdown(Call& call) {
  const SocketEnd* socket = socket_of(call);
  if (socket == nullptr) return refused<EOPNOTSUPP>(call);
  const auto how = call.arg<unsigned>(1);
  if (how > SHUT_RDWR) return -EINVAL;
  Pipe& in = call.open_files().pipe(socket->in);
  Pipe& out = call.open_files().pipe(socket->out);
  in.shut = in.shut || how != SHUT_WR;
  out.shut = out.shut || how != SHUT_RD;
  ++in.transfers;
  call.notify(socket->in.pipe);
  call.notify(socket->out.pipe);
  return 0;
}

/// Neither end has a name.
Result socket_name(Call& call) {
  constexpr sa_family_t kFamily = AF_UNIX;
  socket_of(call);
  put_cut(call, 1, bytes_of(kFamily));
  call.put<socklen_t>(call.pointer(2), sizeof kFamily);
  return 0;
}

int socket_option(Call& call) {
  if (call.arg<int>(1) != SOL_SOCKET) throw Refusal{EOPNOTSUPP};
  switch (call.arg<int>(2)) {
    case SO_TYPE: return SOCK_STREAM;
    case SO_DOMAIN: return AF_UNIX;
    case SO_SNDBUF:
    case SO_RCVBUF: return kSocketBuffer;
    case SO_ACCEPTCONN:
    case SO_ERROR:
    case SO_PROTOCOL: return 0;
    default: call.noted_as_unsupported("a socket option", ENOPROTOOPT); throw Refusal{ENOPROTOOPT};
  }
}

Result sys_getsockopt(Call& call) {
  socket_of(call);
  const int value = socket_option(call);
  call.put(call.pointer(4), put_cut(call, 3, bytes_of(value)));
  return 0;
}

/// The size of a buffer is only a wish, and no other option can be set.
Result sys_setsockopt(Call& call) {
  socket_of(call);
  socket_option(call);
  if (call.arg<int>(2) != SO_SNDBUF && call.arg<int>(2) != SO_RCVBUF) return -ENOPROTOOPT;
  call.get<int>(call.pointer(3));
  return 0;
}

int message_flags(Call& call, std::size_t index) {
  const int lacking = socket_of(call) != nullptr ? MSG_OOB : MSG_OOB | MSG_PEEK;
  if ((call.arg<int>(index) & lacking) != 0) {
    call.unsupported("MSG_OOB, or MSG_PEEK on an inherited socket", EOPNOTSUPP);
    throw Refusal{EOPNOTSUPP};
  }
  return call.arg<int>(index);
}

Result sys_sendto(Call& call) {
  const int flags = message_flags(call, 3);
  if (call.arg(4) != 0 && call.arg<socklen_t>(5) != 0) return -EISCONN;
  return transmit(call, Buffers::single, flags);
}

Result sys_sendmsg(Call& call) {
  const int flags = message_flags(call, 2);
  const auto header = call.get<msghdr>(call.pointer(1));
  if (header.msg_name != nullptr && header.msg_namelen != 0) return -EISCONN;
  if (header.msg_controllen != 0) return call.noted_as_unsupported("ancillary data", EOPNOTSUPP);
  return transmit(call, Buffers::message, flags);
}

Result sys_recvfrom(Call& call) {
  const int flags = message_flags(call, 3);
  if (call.arg(4) != 0) call.put<socklen_t>(call.pointer(5), 0);
  return receive(call, Buffers::single, flags);
}

Result sys_recvmsg(Call& call) {
  const int flags = message_flags(call, 2);
  call.put<socklen_t>(call.pointer(1) + offsetof(msghdr, msg_namelen), 0);
  call.put<std::size_t>(call.pointer(1) + offsetof(msghdr, msg_controllen), 0);
  call.put(call.pointer(1) + offsetof(msghdr, msg_flags), 0);
  return receive(call, Buffers::message, flags);
}

constexpr auto kPairCalls = std::to_array<SystemCall>({

    {SYS_accept, fails_on_a_socket<EINVAL>},
    {SYS_accept4, fails_on_a_socket<EINVAL>},
    {SYS_bind, not_offered_on_a_socket},
    {SYS_connect, fails_on_a_socket<EISCONN>},
    {SYS_listen, fails_on_a_socket<EINVAL>},
    {SYS_shutdown, sys_shutdown},
    {SYS_getpeername, socket_name},
    {SYS_getsockname, socket_name},
    {SYS_getsockopt, sys_getsockopt},
    {SYS_setsockopt, sys_setsockopt},
    {SYS_recvfrom, sys_recvfrom},
    {SYS_sendto, sys_sendto},
    {SYS_recvmsg, sys_recvmsg},
    {SYS_sendmsg, sys_sendmsg},
    {SYS_recvmmsg, not_offered_on_a_socket},
    {SYS_sendmmsg, not_offered_on_a_socket},
});

}  // namespace

int put_cut(Call& call, std::size_t index, ByteView value) {
  const auto room = call.get<int>(call.pointer(index + 1));
  if (room < 0) throw Refusal{EINVAL};
  const int size = std::min(room, static_cast<int>(value.size()));
  call.write(call.pointer(index), value.first(size));
  return size;
}

Result serve_plain_socket(Call& call) {
  const Description& description = opened(call, call.arg<int>(0));
  if (has_type(description, S_IFSOCK) && !call.in_version_1()) {
    if (auto result = serve_inherited_socket(call, description.as<WorldFile>()->handle))
      return *result;
  }
  return std::ranges::find(kPairCalls, call.number(), &SystemCall::number)->serve(call);
}

Result make_socket_of_version_1(Call& call) {
  return call.number() == SYS_socket ? sys_socket(call) : sys_socketpair(call);
}

}  // namespace twinvm::process
