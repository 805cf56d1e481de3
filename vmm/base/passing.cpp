#include "base/passing.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <charconv>

#include "base/error.h"

namespace twinvm {
namespace {

struct alignas(cmsghdr) Envelope : std::array<std::uint8_t, CMSG_SPACE(sizeof(int))> {};

}  // namespace

ssize_t send_with(int socket, ByteView bytes, const Fd& enclosed, int flags) {
  iovec data{const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  Envelope envelope{};
  if (enclosed) {
    store(envelope, 0, cmsghdr{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS});
    store(envelope, CMSG_LEN(0), enclosed.get());
    message.msg_control = envelope.data();
    message.msg_controllen = envelope.size();
  }
  return ::sendmsg(socket, &message, flags | MSG_NOSIGNAL);
}

ssize_t receive_with(int socket, ByteSpan bytes, Fd& enclosed) {
  iovec data{bytes.data(), bytes.size()};
  Envelope envelope{};
  // Room for exactly one: the kernel closes any others.
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = envelope.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t count = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const auto header = load<cmsghdr>(envelope);
  if (count > 0 && header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS) {
    enclosed = Fd{load<int>(envelope, CMSG_LEN(0))};
  }
  return count;
}

Fd claim_descriptor(std::string_view path) {
  constexpr std::string_view kFolder = "/dev/fd/";
  if (!path.starts_with(kFolder)) return {};
  int number = -1;
  if (std::from_chars(path.begin() + kFolder.size(), path.end(), number).ptr != path.end()) {
    return {};
  }
  if (::fcntl(number, F_GETFD) != 0) fail("{}: no such descriptor was inherited", path);
  checked(::fcntl(number, F_SETFD, FD_CLOEXEC), path);
  return duplicate(number);
}

}  // namespace twinvm
