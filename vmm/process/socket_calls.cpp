// A program has no sockets.

#include <sys/socket.h>
#include <sys/syscall.h>

#include "process/families.h"
#include "process/process.h"

namespace twinvm::process {
namespace {

/// Before it looks a name up in files, the C library tries its cache daemon, and does well without.
/// That call has these arguments, and comes from inside the library.
bool looks_for_name_cache(Call& call) {
  if (call.arg<int>(0) != AF_UNIX ||
      call.arg<int>(1) != (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)) {
    return false;
  }
  const kvm_regs& regs = call.process().threads.regs(call.thread());
  const Regions& regions = call.process().memory.regions();
  const auto caller = call.get<VirtualAddress>(VirtualAddress{regs.rsp});
  return regions.find(caller) == regions.find(VirtualAddress{regs.rip});
}

Result sys_socket(Call& call) {
  return looks_for_name_cache(call) ? -EAFNOSUPPORT : refused<EAFNOSUPPORT>(call);
}

Result not_a_socket(Call& call) {
  call.files().descriptor(call.arg<int>(0));
  return -ENOTSOCK;
}

constexpr auto kSocketCalls = std::to_array<SystemCall>({
    {SYS_socket, sys_socket},
    {SYS_socketpair, refused<EAFNOSUPPORT>},
    {SYS_accept, not_a_socket},
    {SYS_accept4, not_a_socket},
    {SYS_bind, not_a_socket},
    {SYS_connect, not_a_socket},
    {SYS_listen, not_a_socket},
    {SYS_shutdown, not_a_socket},
    {SYS_getpeername, not_a_socket},
    {SYS_getsockname, not_a_socket},
    {SYS_getsockopt, not_a_socket},
    {SYS_setsockopt, not_a_socket},
    {SYS_recvfrom, not_a_socket},
    {SYS_sendto, not_a_socket},
    {SYS_recvmsg, not_a_socket},
    {SYS_sendmsg, not_a_socket},
    {SYS_recvmmsg, not_a_socket},
    {SYS_sendmmsg, not_a_socket},
});

}  // namespace

SystemCalls socket_calls() { return kSocketCalls; }

}  // namespace twinvm::process
