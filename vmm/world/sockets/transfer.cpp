// What HostSockets sends and receives.

#include <sys/uio.h>

#include "world/sockets/envelope.h"
#include "world/sockets/host_sockets.h"

namespace twinvm::world {
namespace {

/// Any packet fits that Linux lets through by default.
constexpr std::size_t kLargestMessage = 416 * kKiB;
constexpr std::size_t kStreamPiece = 64 * kKiB;
constexpr std::size_t kRoomForControl = 4 * kKiB;

}  // namespace

Reply HostSockets::receive(Socket& socket) {
  const SavedSocket& setup = socket.setup;
  buffer_.resize(kLargestMessage);
  iovec data{buffer_.data(), setup.type == SOCK_STREAM ? kStreamPiece : kLargestMessage};
  sockaddr_storage sender{};
  alignas(cmsghdr) std::array<std::uint8_t, kRoomForControl> control{};
  msghdr header{&sender, sizeof sender, &data, 1, control.data(), control.size()};
  const ssize_t count = ::recvmsg(socket.fd.get(), &header, MSG_CMSG_CLOEXEC);
  if (count < 0) return {-errno};
  if ((header.msg_flags & MSG_TRUNC) != 0)
    fail("the guest was sent a packet of more than {} KiB", kLargestMessage / kKiB);
  Reply reply = reply_with(ByteView{buffer_}.first(count));
  if (!has_envelope(setup.domain, setup.type)) return reply;

  Envelope envelope{std::move(reply.data), copy_of(bytes_of(sender).first(header.msg_namelen))};
  for_each_control(ByteView{control}.first(header.msg_controllen),
                   [&](int level, int type, ByteView item) {
                     if (level != SOL_SOCKET) {
                       append_control(envelope.control, level, type, item);
                     } else if (type == SCM_CREDENTIALS) {
                       envelope.credentials = load<ucred>(item);
                     } else if (type == SCM_RIGHTS) {
                       for (const int fd : load_all<int>(item))
                         envelope.rights.push_back(handles_.take_passed(Fd{fd}));
                     }
                   });
  return {count, envelope.pack()};
}

Reply HostSockets::send(Socket& socket, const Request& request) {
  Address address = address_in(request);
  if (address.error != 0) return {-address.error};
  if (!has_envelope(socket.setup.domain, socket.setup.type)) {
    return {
        result_of(::send(socket.fd.get(), request.data.data(), request.data.size(), MSG_NOSIGNAL))};
  }
  Envelope envelope = Envelope::unpack(request.data);
  std::vector<int> descriptors;
  for (const InheritedDescriptor& right : envelope.rights) {
    const ChannelPtr channel = handles_.find(right.handle);
    descriptors.push_back(channel ? channel->file->descriptor() : -1);
  }
  if (!descriptors.empty())
    append_control(envelope.control, SOL_SOCKET, SCM_RIGHTS, copy_all(descriptors));
  iovec data{envelope.data.data(), envelope.data.size()};
  const msghdr header{address.bytes.empty() ? nullptr : address.bytes.data(),
                      static_cast<socklen_t>(address.bytes.size()),
                      &data,
                      1,
                      envelope.control.data(),
                      envelope.control.size()};
  return {result_of(::sendmsg(socket.fd.get(), &header, MSG_NOSIGNAL))};
}

}  // namespace twinvm::world
