// A socket that TwinVM was started with may be of any kind. The World moves its bytes and tells
// what it is.

#include <sys/socket.h>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/plain_sockets.h"

namespace twinvm::process {
namespace {

Bytes ask_socket(Call& call, Handle handle, SocketFact fact, int level = 0, int option = 0) {
  return accepted(call.world().call({.op = Op::inspect_socket,
                                     .handle = handle,
                                     .args = {static_cast<std::int64_t>(fact), level, option}}))
      .data;
}

Result put_name(Call& call, const Bytes& name) {
  put_cut(call, 1, name);
  call.put(call.pointer(2), static_cast<socklen_t>(name.size()));
  return 0;
}

int basic_option(Call& call, Handle handle, int option) {
  return load<int>(ask_socket(call, handle, SocketFact::option, SOL_SOCKET, option));
}

/// Whether a transfer wants more than the bytes: an address, ancillary data, or a packet's bounds.
bool wants_more_than_bytes(Call& call, Handle handle) {
  constexpr int kSpecial = MSG_TRUNC | MSG_ERRQUEUE;
  const auto has_packets = [&] { return basic_option(call, handle, SO_TYPE) != SOCK_STREAM; };
  switch (call.number()) {
    case SYS_sendto: return call.arg(4) != 0 && call.arg<socklen_t>(5) != 0;
    case SYS_sendmsg: return call.get<msghdr>(call.pointer(1)).msg_namelen != 0;
    case SYS_recvfrom:
      return (call.arg<int>(3) & kSpecial) != 0 ||
             ((call.arg(4) != 0 || (call.arg<int>(3) & MSG_WAITALL) != 0) && has_packets());
    default:
      return (call.arg<int>(2) & kSpecial) != 0 || has_packets() ||
             (call.get<msghdr>(call.pointer(1)).msg_controllen != 0 &&
              basic_option(call, handle, SO_DOMAIN) == AF_UNIX);
  }
}

}  // namespace

std::optional<Result> serve_inherited_socket(Call& call, Handle handle) {
  switch (call.number()) {
    case SYS_getsockname: return put_name(call, ask_socket(call, handle, SocketFact::name));
    case SYS_getpeername: return put_name(call, ask_socket(call, handle, SocketFact::peer));
    case SYS_getsockopt: {
      const int level = call.arg<int>(1);
      const int option = call.arg<int>(2);
      // Reading this one clears it, which a rollback could not undo.
      if (level == SOL_SOCKET && option == SO_ERROR) return std::nullopt;
      const Bytes value = ask_socket(call, handle, SocketFact::option, level, option);
      call.put(call.pointer(4), put_cut(call, 3, value));
      return 0;
    }
    case SYS_setsockopt:
      if (call.arg<int>(1) == SOL_SOCKET) return std::nullopt;
      break;
    case SYS_shutdown: {
      const Reply reply =
          call.world().call({.op = Op::shut_down, .handle = handle, .args = {call.arg<int>(1)}});
      if (reply.result != -EROFS) return reply.result;
      break;
    }
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendmsg:
    case SYS_sendto:
      if (!wants_more_than_bytes(call, handle)) return std::nullopt;
      break;
    default: break;
  }
  return call.unsupported(name_of_call(call.number()) + " on an inherited socket", EOPNOTSUPP);
}

}  // namespace twinvm::process
