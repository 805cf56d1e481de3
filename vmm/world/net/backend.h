#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "world/net/header_relay.h"
#include "world/net/user_network.h"

namespace twinvm::net {

/// The host's side of a guest's network card. It must outlive the guest.
class Backend {
 public:
  /// From the values of `--net` ("user", "user,restrict" or "tap=NAME") and of `--forward`.
  /// The name /dev/fd/N stands for a tap that is already open.
  Backend(std::string_view kind, const std::vector<std::string>& forwards);

  /// The card's end: each read or write is one Ethernet frame.
  Fd take_frames() { return std::move(frames_); }

 private:
  void attach_to_tap(const std::string& name);

  Fd frames_;
  std::optional<HeaderRelay> relay_;
  std::optional<UserNetwork> user_;
};

}  // namespace twinvm::net
