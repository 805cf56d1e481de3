#include "platforms/process/sockets/socket.h"

#include <poll.h>

#include "platforms/process/files/closing.h"
#include "platforms/process/sockets/input_signal.h"
#include "platforms/process/tree.h"
#include "world/sockets/options.h"

namespace twinvm::process {
namespace {

/// What Linux counts for a packet apart from its bytes, roughly.
constexpr std::size_t kPacketOverhead = 768;

std::size_t load_of(const Socket& socket, const Message& message) {
  return message.data.size() + (socket.is_stream() && message.rights.empty() ? 0 : kPacketOverhead);
}

bool resets_on_close(const Socket& socket) {
  const auto lingering = socket.options.find({SOL_SOCKET, SO_LINGER});
  if (socket.domain == AF_UNIX || lingering == socket.options.end()) return false;
  const auto setting = load<linger>(lingering->second);
  return setting.l_onoff != 0 && setting.l_linger == 0;
}

void hang_up(ProcessTree& tree, const Socket& closed, bool reset) {
  Socket* peer = tree.sockets.find(closed.peer);
  if (peer == nullptr || !closed.has_connections()) return;
  peer->peer = 0;
  peer->input_ended = true;
  // Over TCP it takes one more write to learn that nobody reads.
  if (reset || closed.domain == AF_UNIX) peer->output_ended = true;
  if (reset) peer->error = ECONNRESET;
  announce_change(tree, *peer);
}

void remove_socket(ProcessTree& tree, ObjectId id, bool reset) {
  const Socket closed = std::move(tree.sockets.all.extract(id).mapped());
  tree.sockets.bound.erase({closed.place, id});
  if (tree.sockets.by_handle.erase(closed.outside) != 0) {
    tree.world.call({.op = Op::close_socket, .handle = closed.outside});
  }
  hang_up(tree, closed, reset || !closed.inbox.empty() || resets_on_close(closed));
  tree.notify(id);
  for (const ObjectId arrival : closed.arrivals) remove_socket(tree, arrival, true);
  for (const Message& message : closed.inbox) discard_message(tree, message);
}

}  // namespace

int Socket::option(int level, int option_name) const {
  if (const auto found = options.find({level, option_name}); found != options.end()) {
    return twinvm::load<int>(found->second);
  }
  const world::SocketOption* known = world::find_socket_option(level, option_name);
  return known != nullptr ? known->initial : 0;
}

Socket* Sockets::find(ObjectId id) {
  const auto found = all.find(id);
  return found == all.end() ? nullptr : &found->second;
}

std::vector<Socket*> Sockets::bound_at(const std::string& place) {
  std::vector<Socket*> found;
  for (auto next = bound.lower_bound({place, 0}); next != bound.end() && next->first == place;
       ++next) {
    found.push_back(&at(next->second));
  }
  return found;
}

void Sockets::settle(Socket& socket, std::string place) {
  bound.emplace(socket.place = std::move(place), socket.id);
}

Socket& add_socket(ProcessTree& tree, int domain, int type, int protocol) {
  const ObjectId id = tree.open_files.make_id();
  return tree.sockets.all[id] = {id, domain, type, protocol};
}

void close_socket(ProcessTree& tree, ObjectId id) { remove_socket(tree, id, false); }

void announce_change(ProcessTree& tree, Socket& socket) {
  ++socket.changes;
  tree.notify(socket.id);
  signal_owner(tree, socket, false);
}

ucred credentials_of(const Process& process) {
  return {process.id(), process.facts.effective_user, process.facts.effective_group};
}

std::size_t room_in(const Socket& receiver, const Socket& sender) {
  const std::size_t sending = sender.option(SOL_SOCKET, SO_SNDBUF);
  const std::size_t receiving = receiver.option(SOL_SOCKET, SO_RCVBUF);
  const std::size_t capacity = receiver.domain == AF_UNIX ? sending
                               : receiver.is_stream()     ? sending + receiving
                                                          : receiving;
  return capacity - std::min(capacity, receiver.load);
}

void deliver_to(ProcessTree& tree, Socket& receiver, Message message) {
  constexpr std::size_t kSmall = 16 * kKiB;
  receiver.load += load_of(receiver, message);
  Message* last = receiver.inbox.empty() ? nullptr : &receiver.inbox.back();
  if (receiver.is_stream() && last != nullptr && last->data.size() < kSmall &&
      last->rights.empty() && message.rights.empty() &&
      last->credentials.pid == message.credentials.pid) {
    last->data.insert(last->data.end(), message.data.begin(), message.data.end());
  } else {
    receiver.inbox.push_back(std::move(message));
  }
  signal_owner(tree, receiver, true);
  // The sender may be out of room now.
  if (Socket* sender = tree.sockets.find(receiver.peer)) signal_owner(tree, *sender, false);
  announce_change(tree, receiver);
}

Message remove_message(Socket& socket) {
  Message message = std::move(socket.inbox.front());
  socket.inbox.pop_front();
  socket.load -= load_of(socket, message) - message.taken;
  return message;
}

void discard_message(ProcessTree& tree, const Message& message) {
  for (const ObjectId description : message.rights) drop_description(tree, description);
}

unsigned state_of_socket(const Sockets& sockets, ObjectId id) {
  constexpr unsigned kIn = POLLIN | POLLRDNORM, kOut = POLLOUT | POLLWRNORM;
  const Socket& socket = sockets.at(id);
  if (socket.state == Socket::State::connecting) return 0;
  if (socket.state == Socket::State::listening && !socket.input_ended)
    return socket.arrivals.empty() ? 0 : kIn;
  const unsigned error = socket.error != 0 ? POLLERR : 0;
  if (socket.has_connections() && socket.state != Socket::State::connected) {
    return kOut | POLLHUP | (socket.error != 0 ? kIn | error : 0);
  }
  const auto peer = sockets.all.find(socket.peer);
  const bool full =
      socket.full_outside || (peer != sockets.all.end() && room_in(peer->second, socket) == 0);
  return error | (socket.inbox.empty() ? 0 : kIn) | (socket.input_ended ? kIn | POLLRDHUP : 0) |
         (!full || socket.output_ended ? kOut : 0) |
         (socket.input_ended && socket.output_ended ? POLLHUP : 0);
}

}  // namespace twinvm::process
