#pragma once

#include <atomic>
#include <list>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "standby/host/tls_wire.h"

namespace twinvm::standby {

/// Splits lists of HOST:PORT at their commas. Throws an Error that quotes what is not one.
std::vector<std::string> parse_addresses(const std::vector<std::string>& lists);

/// Makes TlsWires over TCP.
Dial dialler(Bytes key);

/// Takes connections, and serves each that has the key on a thread of its own.
class Listener {
 public:
  /// Throws an Error if an address cannot be had.
  Listener(const std::vector<std::string>& addresses, Bytes key, std::function<void(Wire&)> serve);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  /// Waits for `serve` to return.
  ~Listener();

 private:
  struct Caller {
    std::unique_ptr<TlsWire> wire;
    std::atomic<bool> known = false;
    std::atomic<bool> gone = false;
    std::jthread thread;
  };

  void accept(const Fd& socket);

  Bytes key_;
  std::function<void(Wire&)> serve_;
  std::vector<Fd> sockets_;
  std::list<Caller> callers_;
  std::jthread thread_;
};

}  // namespace twinvm::standby
