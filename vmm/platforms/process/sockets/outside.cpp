#include "platforms/process/sockets/outside.h"

#include <linux/netlink.h>
#include <poll.h>

#include "platforms/process/files/calls.h"
#include "platforms/process/sockets/naming.h"
#include "platforms/process/tree.h"
#include "world/sockets/envelope.h"

namespace twinvm::process {
namespace {

void attach(ProcessTree& tree, Socket& socket, std::int64_t handle) {
  tree.sockets.by_handle[socket.outside = Handle{handle}] = socket.id;
}

/// Returns whether there may be more.
bool draw_connection(ProcessTree& tree, Socket& listener) {
  const Reply reply = tree.world.call({.op = Op::accept, .handle = listener.outside});
  if (reply.result < 0) return reply.result == -ECONNABORTED;
  const auto ends = world::Ends::unpack(reply.data);
  Socket& arrival = add_socket(tree, listener.domain, listener.type, listener.protocol);
  attach(tree, arrival, reply.result);
  arrival.state = Socket::State::connected;
  arrival.name = listener.domain == AF_UNIX ? listener.name : ends.name;
  arrival.peer_name = ends.peer;
  arrival.peer_credentials = ends.credentials;
  arrival.options = listener.options;
  arrival.leads_outside = arrival.more_outside = true;
  listener.arrivals.push_back(arrival.id);
  return true;
}

Message open_envelope(ProcessTree& tree, const Socket& socket, Bytes bytes) {
  if (!world::has_envelope(socket.domain, socket.type)) return {std::move(bytes)};
  world::Envelope envelope = world::Envelope::unpack(bytes);
  Message message{.data = std::move(envelope.data),
                  .sender = std::move(envelope.address),
                  .credentials = envelope.credentials,
                  .control = std::move(envelope.control)};
  for (const InheritedDescriptor& passed : envelope.rights) {
    const WorldFile file{passed.handle, static_cast<mode_t>(passed.mode & S_IFMT)};
    message.rights.push_back(tree.open_files.add({file, passed.flags}));
  }
  return message;
}

/// Returns whether there may be more.
bool draw_message(ProcessTree& tree, Socket& socket) {
  Reply reply = tree.world.call({.op = Op::receive, .handle = socket.outside});
  if (reply.result == -EAGAIN) return false;
  if (reply.result < 0) socket.error = static_cast<int>(-reply.result);
  if (reply.result > 0 || (reply.result == 0 && !socket.has_connections())) {
    deliver_to(tree, socket, open_envelope(tree, socket, std::move(reply.data)));
  } else if (socket.has_connections()) {
    socket.input_ended = true;
    socket.output_ended = socket.output_ended || reply.result < 0;
  }
  return !socket.input_ended;
}

void finish_connecting(ProcessTree& tree, Socket& socket, unsigned events) {
  if ((events & (POLLOUT | POLLERR | POLLHUP)) == 0) return;
  socket.state = Socket::State::connected;
  if ((events & (POLLERR | POLLHUP)) == 0) return;
  draw_message(tree, socket);
  if (socket.error == 0 || socket.error == ECONNRESET) return;
  socket.state = Socket::State::fresh;
  socket.input_ended = socket.output_ended = socket.leads_outside = false;
}

void take_news(ProcessTree& tree, Socket& socket, unsigned events) {
  if (socket.state == Socket::State::connecting) finish_connecting(tree, socket, events);
  if ((events & (POLLOUT | POLLERR | POLLHUP)) != 0) socket.full_outside = false;
  if ((events & ~POLLOUT) != 0) socket.more_outside = true;
  if ((events & POLLHUP) != 0 && socket.leads_outside && socket.has_connections())
    socket.output_ended = true;
  draw_in(tree, socket);
  announce_change(tree, socket);
}

}  // namespace

bool go_outside(Call& call, Socket& socket) {
  if (socket.outside != Handle::none) return true;
  const Reply reply = call.world().call(
      {.op = Op::make_socket, .args = {socket.domain, socket.type, socket.protocol}});
  if (reply.result == -ENETDOWN) return false;
  attach(call.tree(), socket, accepted(reply.result));
  for (const auto& [which, value] : socket.options) {
    call.world().call({.op = Op::set_option,
                       .handle = socket.outside,
                       .args = {which.first, which.second},
                       .data = value});
  }
  return true;
}

Reply ask_with_address(Call& call, const Socket& socket, Request request, ByteView address) {
  request.handle = socket.outside;
  request.new_handle = call.files().working_directory();
  request.name = text_of(address);
  if (!address.empty()) request.path = path_in(address);
  return call.world().call(std::move(request));
}

std::int64_t connect_outside(Call& call, Socket& socket, ByteView address) {
  // It would hand over a table that it goes on changing. The C library does well without.
  if (path_in(address).ends_with("/run/nscd/socket")) return -ECONNREFUSED;
  if (!go_outside(call, socket)) return -error_without_network(socket, address);
  const Reply reply = ask_with_address(call, socket, {.op = Op::connect}, address);
  if (reply.result != 0 && reply.result != -EINPROGRESS) return reply.result;
  const auto ends = world::Ends::unpack(reply.data);
  if (socket.domain != AF_UNIX) socket.name = ends.name;
  socket.peer_name = ends.peer.empty() ? as_seen_by(socket, address) : ends.peer;
  socket.peer_credentials = ends.credentials;
  socket.state = reply.result == 0 ? Socket::State::connected : Socket::State::connecting;
  socket.leads_outside = true;
  return reply.result;
}

std::int64_t send_outside(Call& call, Socket& socket, const Message& message, ByteView address) {
  if (socket.full_outside) return -EAGAIN;
  world::Envelope envelope{.data = message.data, .control = message.control};
  for (const ObjectId id : message.rights) {
    const auto* file = call.open_files().at(id).as<WorldFile>();
    if (file == nullptr)
      return call.unsupported("passing its own pipe or socket to a process outside", EINVAL);
    envelope.rights.push_back({file->handle});
  }
  Request request{.op = Op::send};
  request.data =
      world::has_envelope(socket.domain, socket.type) ? envelope.pack() : std::move(envelope.data);
  const std::int64_t result = ask_with_address(call, socket, std::move(request), address).result;
  // The host does not say when the receiver of a local packet has room again.
  socket.full_outside =
      socket.has_connections() &&
      (result == -EAGAIN || (result >= 0 && std::cmp_less(result, message.data.size())));
  if (result >= 0) discard_message(call.tree(), message);
  return result;
}

void draw_in(ProcessTree& tree, Socket& socket) {
  const bool listens = socket.state == Socket::State::listening;
  if (socket.input_ended || (socket.has_connections() && !listens &&
                             (socket.state != Socket::State::connected || !socket.leads_outside))) {
    return;
  }
  while (socket.more_outside &&
         (listens ? socket.arrivals.size() <= socket.backlog : room_in(socket, socket) != 0)) {
    socket.more_outside = listens ? draw_connection(tree, socket) : draw_message(tree, socket);
  }
}

void hear_from_sockets(ProcessTree& tree) {
  const auto& by_handle = tree.sockets.by_handle;
  if (by_handle.empty()) return;
  for (const PollEntry news : load_all<PollEntry>(tree.world.call({.op = Op::socket_news}).data)) {
    const auto [first, last] = news.handle == Handle::none
                                   ? std::pair{by_handle.begin(), by_handle.end()}
                                   : by_handle.equal_range(news.handle);
    for (const auto& [handle, id] : std::vector<std::pair<Handle, ObjectId>>(first, last)) {
      take_news(tree, tree.sockets.at(id), news.events);
    }
  }
}

std::int64_t ask_for_routes(Call& call, Socket& socket, Bytes request) {
  const std::int64_t size = std::ssize(request);
  const Reply reply = call.world().call({.op = Op::ask_routes, .data = std::move(request)});
  if (reply.result == -EOPNOTSUPP) return call.unsupported("a change to the host's network", EPERM);
  accepted(reply.result);
  bind_anywhere(call, socket);
  for (ByteView rest = reply.data; rest.size() >= sizeof(nlmsghdr);) {
    const std::size_t length = std::clamp<std::size_t>(NLMSG_ALIGN(load<nlmsghdr>(rest).nlmsg_len),
                                                       sizeof(nlmsghdr), rest.size());
    Message answer{.data = copy_of(rest.first(length)),
                   .sender = copy_of(bytes_of(sockaddr_nl{AF_NETLINK}))};
    store(answer.data, offsetof(nlmsghdr, nlmsg_pid), load<sockaddr_nl>(socket.name).nl_pid);
    deliver_to(call.tree(), socket, std::move(answer));
    rest = rest.subspan(length);
  }
  return size;
}

}  // namespace twinvm::process
