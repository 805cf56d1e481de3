// send, recv and their like.

#include <sys/syscall.h>
#include <sys/uio.h>

#include "platforms/process/families.h"
#include "platforms/process/sockets/ancillary.h"
#include "platforms/process/sockets/calls.h"
#include "platforms/process/sockets/messages.h"
#include "platforms/process/sockets/naming.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

VirtualAddress in_guest(const void* pointer) {
  return VirtualAddress{reinterpret_cast<std::uint64_t>(pointer)};
}

bool has_succeeded(const Result& result) {
  const auto* value = std::get_if<std::int64_t>(&result);
  return value != nullptr && *value >= 0;
}

Bytes optional_address(Call& call, VirtualAddress from, int size) {
  return from.value == 0 || size == 0 ? Bytes{} : read_address(call, from, size);
}

Result sys_sendto(Call& call, Socket& socket) {
  return send_message(call, socket, Buffers::single(call), call.arg<int>(3), {},
                      optional_address(call, call.pointer(4), call.arg<int>(5)));
}

Result sys_recvfrom(Call& call, Socket& socket) {
  Receipt receipt;
  Result result = receive_message(call, socket, Buffers::single(call), call.arg<int>(3), receipt);
  discard_message(call.tree(), receipt.message);
  if (has_succeeded(result) && call.arg(4) != 0)
    put_address(call, call.pointer(4), call.pointer(5), receipt.message.sender);
  return result;
}

Result send_by_header(Call& call, Socket& socket, VirtualAddress at, int flags) {
  constexpr std::size_t kLargestControl = 128 * kKiB;
  const auto header = call.get<msghdr>(at);
  if (header.msg_controllen > kLargestControl) return -ENOBUFS;
  const Bytes control = call.progress().done == 0
                            ? call.read(in_guest(header.msg_control), header.msg_controllen)
                            : Bytes{};
  return send_message(
      call, socket, Buffers::of(call, header), flags, parse_control(call, socket, control),
      optional_address(call, in_guest(header.msg_name), static_cast<int>(header.msg_namelen)));
}

Result receive_by_header(Call& call, Socket& socket, VirtualAddress at, int flags) {
  const auto header = call.get<msghdr>(at);
  Receipt receipt;
  Result result = receive_message(call, socket, Buffers::of(call, header), flags, receipt);
  if (!has_succeeded(result)) return result;
  const VirtualAddress to = in_guest(header.msg_control);
  const Control control =
      make_control(call, socket, receipt.message, call.writable(to, header.msg_controllen), flags);
  call.write(to, control.bytes);
  call.put(at + offsetof(msghdr, msg_controllen), control.bytes.size());
  call.put(at + offsetof(msghdr, msg_flags), (receipt.truncated ? MSG_TRUNC : 0) |
                                                 (control.truncated ? MSG_CTRUNC : 0) |
                                                 (flags & MSG_CMSG_CLOEXEC));
  if (header.msg_name != nullptr) {
    put_address(call, in_guest(header.msg_name), at + offsetof(msghdr, msg_namelen),
                receipt.message.sender);
  }
  return result;
}

using ByHeader = Result (*)(Call&, Socket&, VirtualAddress, int);

template <ByHeader kTransfer>
Result one_message(Call& call, Socket& socket) {
  return kTransfer(call, socket, call.pointer(1), call.arg<int>(2));
}

/// It waits only for the first, as with MSG_WAITFORONE.
template <ByHeader kTransfer>
Result many_messages(Call& call, Socket& socket) {
  std::int64_t count = 0;
  for (; count < std::min<std::int64_t>(call.arg<unsigned>(2), UIO_MAXIOV); ++count) {
    const VirtualAddress entry = call.pointer(1) + count * sizeof(mmsghdr);
    Result result;
    try {
      result = kTransfer(call, socket, entry, call.arg<int>(3) | (count != 0 ? MSG_DONTWAIT : 0));
    } catch (const Refusal& refusal) {
      result = call.progress().done != 0 ? static_cast<std::int64_t>(call.progress().done)
                                         : -refusal.error;
    }
    if (!has_succeeded(result)) return count == 0 ? result : count;
    call.progress().done = 0;
    call.put(entry + offsetof(mmsghdr, msg_len),
             static_cast<unsigned>(std::get<std::int64_t>(result)));
  }
  return count;
}

constexpr auto kMessageCalls = std::to_array<SystemCall>({
    {SYS_sendto, on_socket<sys_sendto>},
    {SYS_recvfrom, on_socket<sys_recvfrom>},
    {SYS_sendmsg, on_socket<one_message<send_by_header>>},
    {SYS_recvmsg, on_socket<one_message<receive_by_header>>},
    {SYS_sendmmsg, on_socket<many_messages<send_by_header>>},
    {SYS_recvmmsg, on_socket<many_messages<receive_by_header>>},
});

}  // namespace

SystemCalls message_calls() { return kMessageCalls; }

}  // namespace twinvm::process
