#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "tools/control/switchboard.h"

namespace twinvm::control {

/// Serves QMP on a thread of its own. Nothing that a client does can hold up the guest.
class Server {
 public:
  /// The socket listens, or is connected to the only client.
  Server(Fd socket, const Subject& subject);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// Sends what it can of what is left to say, and hangs up.
  ~Server();

  /// Any thread may call.
  void announce(const std::string& name, const Json& data);

  /// Tells clients how the guest ended.
  void announce_end(const Outcome& outcome, bool asked_for);

 private:
  void serve();
  void await_work();
  void pass_on_events();
  void ring() const;

  Fd doorbell_;
  bool booted_;
  Commands commands_;
  Switchboard switchboard_{commands_, [this] { pass_on_events(); }};

  std::mutex mutex_;
  std::string events_;
  std::atomic<bool> closing_ = false;

  Telemetry::Subscription subscription_;
  std::thread thread_;
};

}  // namespace twinvm::control
