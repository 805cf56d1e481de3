#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "base/fd.h"
#include "control/session.h"

namespace twinvm::control {

/// Serves QMP on a thread of its own. Nothing that a client does can hold up the guest.
class Server {
 public:
  static constexpr std::size_t kMostClients = 32;

  Server(Fd listener, const Subject& subject);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// Sends what it can of what is left to say, and hangs up.
  ~Server();

  /// Any thread may call.
  void announce(const std::string& name, const Json& data);

  /// Tells clients how the guest ended.
  void announce_end(const Outcome& outcome, bool asked_for);

 private:
  struct Client {
    Fd socket;
    Session session;
    bool input_ended = false;
    bool gone = false;
  };

  void serve();
  void await_work();
  void accept_client();
  void exchange(Client& client);
  void pass_on_events();
  void ring() const;

  Fd listener_;
  Fd doorbell_;
  bool booted_;
  Commands commands_;
  std::list<Client> clients_;

  std::mutex mutex_;
  std::string events_;
  std::atomic<bool> closing_ = false;

  Telemetry::Subscription subscription_;
  std::thread thread_;
};

}  // namespace twinvm::control
