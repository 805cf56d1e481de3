#pragma once

#include <deque>
#include <functional>

#include "base/clock.h"
#include "base/fd.h"
#include "tools/gdb/packet.h"

namespace twinvm::gdb {

/// The line to one gdb.
class Connection {
 public:
  /// Waits for the first client that is our own user. `meanwhile` is called several times a second
  /// during every wait, and may throw to end it.
  Connection(const Fd& listener, std::function<void()> meanwhile);

  /// The next packet, or nothing once gdb is gone.
  std::optional<std::string> receive();
  void send(std::string_view payload);

  /// Whether gdb has asked for a stop, or is gone. Cheap enough for every exit.
  bool interrupted();

  void stop_acknowledging() { acknowledging_ = false; }

 private:
  void await(const Fd& socket, short events);
  void read();
  void write(std::string_view bytes);

  std::function<void()> meanwhile_;
  Fd socket_;
  PacketParser parser_;
  std::deque<Message> messages_;
  std::string last_sent_;
  bool acknowledging_ = true;
  bool closed_ = false;
  Instant looked_;
};

}  // namespace twinvm::gdb
