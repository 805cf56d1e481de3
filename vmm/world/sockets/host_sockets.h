#pragma once

#include <deque>
#include <functional>
#include <map>

#include <sys/socket.h>

#include "world/handles.h"
#include "world/sockets/saved_socket.h"

namespace twinvm::world {

/// The host's sockets behind a program's. Call with the World's mutex held.
///
/// A handle that is not here is of a connection from before a resume, and acts as one that was
/// reset.
class HostSockets {
 public:
  /// Unless it is `allowed`, no socket is ever made.
  HostSockets(Handles& handles, Custody& custody, bool allowed)
      : handles_(handles), custody_(custody), allowed_(allowed) {}

  Reply perform(const Request& request);
  /// What takes back a request that has just been served, if anything has to.
  std::function<void()> undoing(const Request& request, const Reply& reply);

  /// Is readable when the host has news. It is -1 until there is a socket.
  int descriptor() const { return poller_.get(); }
  bool has_old_news() const { return !news_.empty(); }

  bool has_connections() const;

  // saving.cpp
  std::map<Handle, SavedSocket> save() const;
  std::optional<SavedSocket> save(Handle handle) const;
  /// Throws an Error if an address cannot be had again. It may then be called again.
  void resume(const std::map<Handle, SavedSocket>& saved);

 private:
  struct Socket {
    Fd fd;
    SavedSocket setup;
    bool connected = false;
    bool watched = false;
    std::deque<std::pair<std::int64_t, Kept>> put_back;  ///< Replies to accept or receive.
  };

  /// An address as this process must give it, and what that leans on.
  struct Address {
    Bytes bytes;
    Route route;
    int error = 0;

    const sockaddr* get() const {
      return bytes.empty() ? nullptr : reinterpret_cast<const sockaddr*>(bytes.data());
    }
  };

  Reply perform_on(Socket& socket, const Request& request);
  std::int64_t make(Handle handle, const SavedSocket& setup);
  void watch(Handle handle, Socket& socket);
  Reply take_news();
  Address address_in(const Request& request) const;
  Reply bind(Socket& socket, const Request& request);
  Reply connect(Socket& socket, const Request& request);
  Reply accept(Socket& listener);
  static std::int64_t set_option(Socket& socket, const SavedSocket::Option& option);

  // transfer.cpp
  Reply receive(Socket& socket);
  Reply send(Socket& socket, const Request& request);

  void bind_again(Handle handle, const SavedSocket& saved);

  Handles& handles_;
  Custody& custody_;
  bool allowed_;
  std::map<Handle, Socket> sockets_;
  Fd poller_;
  Bytes buffer_;
  std::vector<PollEntry> news_;  ///< Put back.
};

}  // namespace twinvm::world
