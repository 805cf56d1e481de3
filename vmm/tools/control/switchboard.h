#pragma once

#include <list>

#include "base/poller.h"
#include "tools/control/session.h"

namespace twinvm::control {

/// The sockets of a QMP server, and a Session for each client. It never blocks.
class Switchboard {
 public:
  static constexpr std::size_t kMostClients = 32;

  /// For `before_reply`, see Session.
  explicit Switchboard(
      const Commands& commands, std::function<void()> before_reply = [] {})
      : commands_(commands), before_reply_(std::move(before_reply)) {}

  /// Takes a socket that listens, or one that is connected to a client.
  void add(Fd socket);

  void announce(const std::string& messages);

  /// Has the poller wake when `exchange` has something to do.
  void watch(Poller& poller);
  /// Accepts, reads, runs commands and writes, as far as that goes without waiting.
  void exchange();

  /// Whether a command has yet to be answered. No descriptor says when it can be.
  bool waiting() const;

 private:
  struct Client {
    Fd socket;
    Session session;
    bool input_ended = false;
    bool gone = false;
  };

  void admit(Fd socket);
  static void exchange(Client& client);

  const Commands& commands_;
  std::function<void()> before_reply_;
  std::vector<Fd> listeners_;
  std::list<Client> clients_;
};

}  // namespace twinvm::control
