#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "base/clock.h"
#include "base/fd.h"

namespace twinvm::test {

/// A bad network on loopback: it passes connections on to a port, and delays, cuts or damages them.
class Proxy {
 public:
  explicit Proxy(std::uint16_t target);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  std::string address() const;

  std::atomic<Duration> delay{};   ///< Of each read, which slows the flow too.
  std::atomic<bool> dark = false;  ///< Nothing passes, and nobody is told.
  std::atomic<int> to_damage = 0;  ///< So many of the next reads get a flipped bit.
  std::atomic<bool> overhears = false;
  std::atomic<int> connections = 0;

  /// Ends the connections that there are.
  void cut();
  std::string overheard() const;

 private:
  struct Connection {
    Fd caller;
    Fd target;
    std::jthread forth;
    std::jthread back;
  };

  void accept(std::uint16_t target);
  void pass(const Fd& from, const Fd& to);

  Fd listener_;
  mutable std::mutex mutex_;
  std::string overheard_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace twinvm::test
