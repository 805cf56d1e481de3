#include "net/backend.h"

#include <sys/socket.h>

#include "base/error.h"
#include "net/tap.h"

namespace twinvm::net {

Backend::Backend(std::string_view kind, const std::vector<std::string>& forwards) {
  constexpr std::string_view kTap = "tap=";
  if (kind.starts_with(kTap)) {
    if (!forwards.empty()) fail("--forward needs --net user: a guest on a tap is reached directly");
    frames_ = open_tap(std::string{kind.substr(kTap.size())});
    return;
  }

  UserNetwork::Settings settings{.restricted = kind == "user,restrict"};
  if (kind != "user" && !settings.restricted) {
    fail("'{}' is no kind of network: choose user, user,restrict or tap=NAME", kind);
  }
  for (const std::string& text : forwards) settings.forwards.push_back(parse_forward(text));
  auto [card, stack] = socket_pair(SOCK_SEQPACKET);
  frames_ = std::move(card);
  user_.emplace(std::move(stack), settings);
}

}  // namespace twinvm::net
