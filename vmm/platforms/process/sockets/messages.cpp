#include "platforms/process/sockets/messages.h"

#include "platforms/process/files/calls.h"
#include "platforms/process/files/transfer.h"
#include "platforms/process/sockets/ancillary.h"
#include "platforms/process/sockets/calls.h"
#include "platforms/process/sockets/naming.h"
#include "platforms/process/sockets/outside.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kLargestSend = 256 * kKiB;

std::int64_t result_when_empty(Socket& socket) {
  if (socket.error != 0 && socket.error != EPIPE) return -std::exchange(socket.error, 0);
  if (socket.has_connections() &&
      (socket.state == Socket::State::fresh || socket.state == Socket::State::listening)) {
    return socket.domain == AF_UNIX && socket.is_stream() ? -EINVAL : -ENOTCONN;
  }
  return socket.input_ended ? 0 : -EAGAIN;
}

/// Descriptors end a read from a stream, and so does another sender if the reader asks who sends.
Bytes copy_from_inbox(const Socket& socket, std::size_t size) {
  Bytes bytes;
  const bool tells_senders_apart = socket.option(SOL_SOCKET, SO_PASSCRED) != 0;
  for (const Message& message : socket.inbox) {
    if (tells_senders_apart && message.credentials.pid != socket.inbox.front().credentials.pid)
      break;
    const ByteView rest = ByteView{message.data}.subspan(message.taken);
    const ByteView part = rest.first(std::min(rest.size(), size - bytes.size()));
    bytes.insert(bytes.end(), part.begin(), part.end());
    if (!socket.is_stream() || bytes.size() == size || !message.rights.empty()) break;
  }
  return bytes;
}

/// Gives the rights that go with the first `count` bytes to the caller.
std::vector<ObjectId> consume(ProcessTree& tree, Socket& socket, std::size_t count, bool peeks) {
  std::vector<ObjectId> rights;
  std::size_t index = 0;
  do {
    Message& message = socket.inbox[index];
    const std::size_t left = message.data.size() - message.taken;
    const std::size_t part = std::min(count, left);
    count -= part;
    rights = message.rights;
    if (peeks) {
      ++index;
      for (const ObjectId id : rights) tree.open_files.refer(id);
    } else if (part == left || !socket.is_stream()) {
      remove_message(socket);
    } else {
      Message rest = remove_message(socket);
      rest.rights.clear();
      rest.taken += part;
      socket.load += left - part;
      socket.inbox.push_front(std::move(rest));
    }
  } while (count != 0);
  return rights;
}

/// Its result is the whole size of a packet, even if less was asked for.
Reply receive_step(ProcessTree& tree, Socket& socket, std::size_t size, int flags,
                   Message& extras) {
  if (socket.inbox.empty() || (socket.error != 0 && !socket.has_connections()))
    return {result_when_empty(socket)};
  const Message& first = socket.inbox.front();
  Reply reply{.data = copy_from_inbox(socket, size)};
  reply.result = std::ssize(socket.is_stream() ? reply.data : first.data);
  extras = {.sender = first.sender, .credentials = first.credentials, .control = first.control};
  if (socket.is_stream() && size == 0) return reply;

  Socket* peer = tree.sockets.find(socket.peer);
  const bool was_full = peer != nullptr && room_in(socket, *peer) == 0;
  extras.rights = consume(tree, socket, reply.data.size(), (flags & MSG_PEEK) != 0);
  if (was_full) announce_change(tree, *peer);
  if (!socket.has_connections())
    tree.notify(socket.id);  // Any socket may be waiting to send to it.
  draw_in(tree, socket);
  return reply;
}

std::int64_t hand_over(Call& call, const Socket& socket, Socket& receiver, Message message) {
  const std::size_t room = room_in(receiver, socket);
  if (room == 0 && (socket.domain == AF_UNIX || socket.is_stream())) return -EAGAIN;
  if (socket.is_stream()) message.data.resize(std::min(message.data.size(), room));
  const std::int64_t size = std::ssize(message.data);
  if (room != 0) deliver_to(call.tree(), receiver, std::move(message));
  return size;
}

std::int64_t send_on_connection(Call& call, Socket& socket, Message message) {
  if (socket.error != 0) return -std::exchange(socket.error, 0);
  if (socket.output_ended) return -EPIPE;
  if (socket.state == Socket::State::connecting) return -EAGAIN;
  if (socket.state != Socket::State::connected)
    return socket.domain == AF_UNIX ? -ENOTCONN : -EPIPE;
  if (message.data.empty() && socket.is_stream()) {
    discard_message(call.tree(), message);
    return 0;
  }
  if (socket.leads_outside) return send_outside(call, socket, message, {});
  if (Socket* peer = call.tree().sockets.find(socket.peer)) {
    if (socket.domain == AF_UNIX) message.sender = socket.name;
    return hand_over(call, socket, *peer, std::move(message));
  }
  socket.output_ended = true;
  socket.error = EPIPE;
  announce_change(call.tree(), socket);
  return std::min<std::int64_t>(std::ssize(message.data), socket.option(SOL_SOCKET, SO_SNDBUF));
}

std::int64_t send_packet(Call& call, Socket& socket, Message message, ByteView address) {
  if (socket.error != 0) return -std::exchange(socket.error, 0);
  if (socket.output_ended) return -EPIPE;
  const bool local = socket.domain == AF_UNIX;
  if (address.empty() && socket.state != Socket::State::connected)
    return local ? -ENOTCONN : -EDESTADDRREQ;
  if (!local) bind_anywhere(call, socket);
  const Bytes target = address.empty() ? socket.peer_name : copy_of(address);

  const bool by_peer = local && address.empty() && !socket.leads_outside;
  Socket* receiver = by_peer                    ? call.tree().sockets.find(socket.peer)
                     : local && address.empty() ? nullptr
                                                : find_inside(call, socket, target);
  if (receiver != nullptr) {
    if (local && receiver->peer != 0 && receiver->peer != socket.id) return -EPERM;
    message.sender = as_seen_by(*receiver, source_towards(call, socket, target));
    if (!local) message.control = describe_packet(socket, *receiver, message.control, target);
    return hand_over(call, socket, *receiver, std::move(message));
  }
  if (by_peer) return -ECONNREFUSED;
  if (go_outside(call, socket)) return send_outside(call, socket, message, address);
  const int error = error_without_network(socket, target);
  if (local || error != ECONNREFUSED) return -error;
  if (address.empty()) socket.error = error;
  announce_change(call.tree(), socket);
  return std::ssize(message.data);
}

/// Takes a reference to each of the rights, if it sends anything.
std::int64_t send_step(Call& call, Socket& socket, Message message, ByteView address) {
  if (socket.domain == AF_NETLINK) return ask_for_routes(call, socket, std::move(message.data));
  if (socket.domain == AF_UNIX && message.credentials.pid == 0)
    message.credentials = credentials_of(call.process());
  const Message held{.rights = message.rights};
  for (const ObjectId id : held.rights) call.open_files().refer(id);
  std::int64_t result = 0;
  try {
    result = socket.has_connections() ? send_on_connection(call, socket, std::move(message))
                                      : send_packet(call, socket, std::move(message), address);
  } catch (const Refusal& refusal) {
    result = -refusal.error;
  }
  if (result < 0) discard_message(call.tree(), held);
  return result;
}

std::size_t largest_packet(const Socket& socket) {
  constexpr std::size_t kOverIpv4 = 65507, kOverIpv6 = 65527, kLocalOverhead = 32;
  if (socket.domain == AF_INET || socket.domain == AF_INET6)
    return socket.domain == AF_INET ? kOverIpv4 : kOverIpv6;
  return socket.option(SOL_SOCKET, SO_SNDBUF) - kLocalOverhead;
}

void refuse_urgent_data(Call& call, const Socket& socket, int flags) {
  if ((flags & MSG_OOB) == 0) return;
  if (socket.is_stream()) call.unsupported("MSG_OOB", EOPNOTSUPP);
  throw Refusal{EOPNOTSUPP};
}

}  // namespace

Result receive_message(Call& call, Socket& socket, const Buffers& buffers, int flags,
                       Receipt& receipt) {
  refuse_urgent_data(call, socket, flags);
  if ((flags & MSG_ERRQUEUE) != 0) return -EAGAIN;
  const bool insists = socket.is_stream() && (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  std::uint64_t& done = call.progress().done;
  do {
    const std::size_t size = buffers.room(done, std::min(buffers.size() - done, kLargestTransfer));
    if (size == 0 && buffers.size() != 0) throw Refusal{EFAULT};
    const Reply reply = receive_step(call.tree(), socket, size, flags, receipt.message);
    if (reply.result == -EAGAIN) return await_socket(call, socket, SO_RCVTIMEO, flags);
    accepted(reply.result);
    buffers.scatter(done, reply.data);
    done += reply.data.size();
    receipt.truncated = reply.result > std::ssize(reply.data);
    if (receipt.truncated && (flags & MSG_TRUNC) != 0) return reply.result;
    if (reply.result == 0 || !receipt.message.rights.empty()) break;
  } while (insists && done < buffers.size());
  return so_far(call);
}

Result send_message(Call& call, Socket& socket, const Buffers& buffers, int flags,
                    const Message& extras, ByteView address) {
  refuse_urgent_data(call, socket, flags);
  if (!socket.is_stream() && buffers.size() > largest_packet(socket)) return -EMSGSIZE;
  if (!address.empty() && socket.domain == AF_UNIX && socket.is_stream()) {
    return socket.state == Socket::State::connected ? -EISCONN : -EOPNOTSUPP;
  }
  std::uint64_t& done = call.progress().done;
  const std::uint64_t start = done;
  do {
    if (done - start >= kTransferPerAttempt) return Yield{};
    Message message = done == 0 ? extras : Message{.credentials = extras.credentials};
    const std::size_t size =
        socket.is_stream() ? std::min(buffers.size() - done, kLargestSend) : buffers.size();
    if (size != 0) message.data = buffers.gather(done, size);
    if (!socket.is_stream() && message.data.size() < size) return -EFAULT;

    const std::int64_t count = send_step(call, socket, std::move(message), address);
    if (count == -EPIPE && (flags & MSG_NOSIGNAL) == 0 && socket.is_stream() && done == 0)
      call.raise(SIGPIPE);
    if (count == -EAGAIN) {
      Wait wait = await_socket(call, socket, SO_SNDTIMEO, flags);
      if (!socket.has_connections())
        wait.until.deadline = std::min(wait.until.deadline, try_again_soon(call).until.deadline);
      if (socket.peer != 0) wait.objects.push_back(socket.peer);
      return wait;
    }
    done += accepted(count);
  } while (done < buffers.size());
  return so_far(call);
}

Result read_socket(Call& call, const Description& description, const Buffers& buffers) {
  Receipt receipt;
  Result result = receive_message(call, call.tree().sockets.at(description.as<SocketRef>()->socket),
                                  buffers, 0, receipt);
  discard_message(call.tree(), receipt.message);
  return result;
}

Result write_socket(Call& call, const Description& description, const Buffers& buffers) {
  return send_message(call, call.tree().sockets.at(description.as<SocketRef>()->socket), buffers, 0,
                      {}, {});
}

Reply take_bytes(ProcessTree& tree, ObjectId id, std::size_t size, int flags) {
  Message extras;
  Reply reply = receive_step(tree, tree.sockets.at(id), size, flags, extras);
  discard_message(tree, extras);
  reply.result = std::min(reply.result, std::ssize(reply.data));
  return reply;
}

std::int64_t give_bytes(Call& call, ObjectId id, Bytes bytes) {
  return send_step(call, call.tree().sockets.at(id), {std::move(bytes)}, {});
}

}  // namespace twinvm::process
