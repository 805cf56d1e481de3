#pragma once

#include <thread>
#include <vector>

#include "base/fd.h"
#include "world/net/forward.h"

namespace twinvm::net {

/// Networking without privileges: libslirp, on a thread of its own, turns the guest's packets into
/// socket calls. The guest is 10.0.2.15, the host 10.0.2.2 and the name server 10.0.2.3.
class UserNetwork {
 public:
  struct Settings {
    std::vector<Forward> forwards;

    /// The guest reaches nothing, not even the host. Forwarded ports still reach the guest.
    bool restricted = false;
  };

  /// `frames` is a SOCK_SEQPACKET socket with one Ethernet frame in each message. Throws an Error
  /// if a port cannot be forwarded.
  UserNetwork(Fd frames, const Settings& settings);
  UserNetwork(const UserNetwork&) = delete;
  UserNetwork& operator=(const UserNetwork&) = delete;

  /// First takes the frames that the guest has already sent.
  ~UserNetwork();

 private:
  Fd frames_;
  std::thread thread_;
};

}  // namespace twinvm::net
