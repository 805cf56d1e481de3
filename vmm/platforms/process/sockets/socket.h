#pragma once

// The guest's sockets. Each lives in platform state, with all that it has received. One that can be
// reached from outside, or has its other end there, also has a socket of the host's behind it.

#include <sys/socket.h>

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "base/format/raw.h"
#include "platforms/process/call.h"

namespace twinvm::process {

/// A packet, or a piece of a stream.
struct Message {
  Bytes data;
  std::size_t taken = 0;
  Bytes sender;                  ///< An address.
  std::vector<ObjectId> rights;  ///< Descriptions, of which it holds a reference each.
  ucred credentials{};
  Bytes control;  ///< Any other ancillary data, as recvmsg gives it.

  void serialize(auto& archive) { archive(data, taken, sender, rights, raw(credentials), control); }
};

struct Socket {
  enum class State : std::uint8_t { fresh, listening, connecting, connected };

  ObjectId id = 0;
  int domain = 0;
  int type = 0;
  int protocol = 0;
  State state = State::fresh;

  Bytes name;  ///< Empty until it is bound.
  Bytes peer_name;
  std::string place;  ///< Under which it is in Sockets::bound, if it is.
  ObjectId peer = 0;  ///< If that is inside, and still open.
  ucred credentials{};
  ucred peer_credentials{0, UINT32_MAX, UINT32_MAX};

  std::deque<Message> inbox;
  std::size_t load = 0;           ///< What the inbox counts as, in bytes.
  std::deque<ObjectId> arrivals;  ///< Connections that wait to be accepted.
  std::size_t backlog = 0;
  bool input_ended = false;
  bool output_ended = false;
  int error = 0;

  Handle outside = Handle::none;
  bool leads_outside = false;  ///< Its peer is there.
  bool more_outside = false;   ///< The host may have something for it.
  bool full_outside = false;

  std::map<std::pair<int, int>, Bytes> options;  ///< By level and name.
  std::uint64_t changes = 0;

  int owner = 0;                             ///< As for F_SETOWN.
  std::optional<unsigned> signalled_events;  ///< With O_ASYNC, those that the owner knows of.

  bool is_stream() const { return type == SOCK_STREAM; }
  /// Whether it has to be connected to be of any use.
  bool has_connections() const { return type == SOCK_STREAM || type == SOCK_SEQPACKET; }
  /// The value of an option that is a number.
  int option(int level, int option_name) const;

  void serialize(auto& archive) {
    archive(id, domain, type, protocol, state, name, peer_name, place, peer, raw(credentials),
            raw(peer_credentials), inbox, load, arrivals, backlog, input_ended, output_ended, error,
            outside, leads_outside, more_outside, full_outside, options, changes, owner,
            signalled_events);
  }
};

struct Sockets {
  std::map<ObjectId, Socket> all;
  std::set<std::pair<std::string, ObjectId>> bound;
  std::map<Handle, ObjectId> by_handle;
  unsigned ports_given = 0;

  Socket& at(ObjectId id) { return all.at(id); }
  const Socket& at(ObjectId id) const { return all.at(id); }
  /// Null if it has been closed.
  Socket* find(ObjectId id);
  std::vector<Socket*> bound_at(const std::string& place);
  void settle(Socket& socket, std::string place);

  void serialize(auto& archive) { archive(all, bound, by_handle, ports_given); }
};

/// With no description yet.
Socket& add_socket(ProcessTree& tree, int domain, int type, int protocol);
void close_socket(ProcessTree& tree, ObjectId id);
/// Wakes whoever waits for it.
void announce_change(ProcessTree& tree, Socket& socket);
ucred credentials_of(const Process& process);

/// How much more may be sent to `receiver`.
std::size_t room_in(const Socket& receiver, const Socket& sender);
void deliver_to(ProcessTree& tree, Socket& receiver, Message message);
/// Takes the first out of the inbox.
Message remove_message(Socket& socket);
void discard_message(ProcessTree& tree, const Message& message);

/// What poll says of it.
unsigned state_of_socket(const Sockets& sockets, ObjectId id);

}  // namespace twinvm::process
